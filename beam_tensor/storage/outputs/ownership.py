"""Telling our own files from other people's, in the folders that a job writes or clears.

A shard is ours if its folder's manifest lists it. While a commit has withdrawn the manifest, a journal lists it.
"""

import json
from collections.abc import Iterable, Set

from beam_tensor.errors import TensorError
from beam_tensor.storage.outputs.hugging_face import CARD_HEADER, DATASET_CARD
from beam_tensor.storage.outputs.manifest import MANIFEST, SHARD_NAME, read_manifest
from beam_tensor.storage.store import Store, read_if_present

# How the name of a journal starts. The run follows.
JOURNAL = "_beam-tensor-journal-"
_NAMED_IN_ERROR = 5


def journal_of(names: Iterable[str]) -> str:
    """Return the content of a journal that claims the shards among `names`."""
    return json.dumps(sorted(set(filter(SHARD_NAME.match, names))))


def has_record(names: Set[str]) -> bool:
    return any(name == MANIFEST or name.startswith(JOURNAL) for name in names)


def foreign_files(store: Store, folder: str, names: Set[str]) -> set[str]:
    """Return which of a folder's files have names like ours, but were not written by a job of ours."""
    foreign = set(filter(SHARD_NAME.match, names))
    if MANIFEST in names:
        try:
            foreign -= {file.name for shard in read_manifest(store, folder).shards for file in shard.files}
        except TensorError:  # `overwrite` is the mend for a damaged manifest, so it must be able to replace the shards
            foreign = set()
    for name in names:
        if name.startswith(JOURNAL):
            foreign -= set(json.loads(read_if_present(store, f"{folder}/{name}") or "[]"))
    card = read_if_present(store, f"{folder}/{DATASET_CARD}") if DATASET_CARD in names else None
    if card is not None and not card.startswith(CARD_HEADER.encode()):
        foreign.add(DATASET_CARD)
    return foreign


def foreign_error(folder: str, names: Iterable[str]) -> TensorError:
    return TensorError(
        f"{folder} holds {some_of(names)}, which no job of beam_tensor recorded there, so it is not replaced, "
        "even with --overwrite. Move or delete that, or choose another output."
    )


def some_of(names: Iterable[str]) -> str:
    ordered = sorted(names)
    more = len(ordered) - _NAMED_IN_ERROR
    return ", ".join(ordered[:_NAMED_IN_ERROR]) + (f" and {more:,} more" if more > 0 else "")
