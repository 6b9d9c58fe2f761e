"""What a commit is to leave behind, worked out from the staged files without touching a store."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from beam_tensor.storage.outputs.destination import Destination
from beam_tensor.storage.outputs.formats import FORMATS
from beam_tensor.storage.outputs.hugging_face import dataset_card
from beam_tensor.storage.outputs.manifest import INPUT_LIST, File, Inputs, Manifest, Shard, describe_schema, digest_of
from beam_tensor.storage.outputs.reporting import report_of
from beam_tensor.storage.outputs.root_record import FITTED, RootRecord
from beam_tensor.storage.outputs.staging import Output, StagedFile, StagedShard


class Move(NamedTuple):
    """From one name to another within a folder."""

    source: str
    target: str
    checksum: str


class CommitPlan(NamedTuple):
    moves: dict[str, list[Move]]  # by folder
    manifests: dict[str, str]  # as JSON, by folder
    record: str  # the finished root record, as JSON
    cards: dict[str, str]  # for Hugging Face `datasets`, by folder


class StagedOutput(NamedTuple):
    shards: Sequence[StagedShard]
    inputs: Inputs | None = None
    input_list: StagedFile | None = None


def plan_commit(
    destination: Destination,
    staged: Sequence[StagedOutput],
    fitted: Mapping[str, StagedFile],
    provenance: Mapping[str, Any],
) -> CommitPlan:
    """Plan the commit of `staged`, which is in the order of the destination's members.

    `fitted` has the files of `_fitted/` by name, and `provenance` has further keys for each manifest.
    """
    moves, manifests = {}, {}
    files = {_escaped(name): file for name, file in fitted.items()}
    listed = [File(name=name, bytes=file.size, checksum=file.checksum) for name, file in files.items()]
    for output, written in zip(destination.members, staged, strict=True):
        keys = dict(provenance)
        if output in destination.outputs:
            way = "../" * output.folder.removeprefix(destination.root).count("/") + FITTED
            keys["fitted"] = [file.model_copy(update={"name": f"{way}/{file.name}"}) for file in listed]
        manifests[output.folder], moves[output.folder] = _plan_output(output, written, keys)
    moves[destination.fitted_folder] = [Move(file.name, name, file.checksum) for name, file in files.items()]
    members = [destination.member(folder, manifest.digest) for folder, manifest in manifests.items()]
    record = RootRecord(
        finished=True,
        outputs=members[: len(destination.outputs)],
        dead_letters=members[len(destination.outputs) :],
        fitted=listed,
    )
    texts = {folder: manifest.to_json() for folder, manifest in manifests.items()}
    return CommitPlan(moves, texts, record.to_json(), _cards(destination, manifests))


def _cards(destination: Destination, manifests: Mapping[str, Manifest]) -> dict[str, str]:
    """Give each Parquet output a card, and their root one that lists them as its splits."""
    parquet = {folder: manifest for folder, manifest in manifests.items() if manifest.format == "parquet"}
    cards = {folder: dataset_card({".": manifest}) for folder, manifest in parquet.items()}
    folders = [output.folder for output in destination.outputs if output.folder in parquet]
    if splits := {destination.member(folder, None).folder: parquet[folder] for folder in folders}:
        cards[destination.root] = dataset_card(splits)
    return cards


def _escaped(name: str) -> str:
    """
    >>> _escaped("città.parquet"), _escaped("../a%.parquet")
    ('città.parquet', '..%2Fa%25.parquet')
    """
    return re.sub(r"[%/\x00-\x1f]", lambda odd: f"%{ord(odd[0]):02X}", name)


def _plan_output(output: Output, staged: StagedOutput, provenance: Mapping[str, Any]) -> tuple[Manifest, list[Move]]:
    ordered = sorted(staged.shards, key=lambda shard: shard.summary.extent)
    report = report_of([shard.summary for shard in ordered])
    # An output with no rows keeps one shard, from which any reader can take the schema.
    kept = [shard for shard in ordered if shard.summary.rows] or ordered[:1]
    shards, moves = [], []
    for index, shard in enumerate(kept):
        files = dict(
            zip((f"part-{index:08d}{end}" for end in FORMATS[output.format].writers), shard.files, strict=True)
        )
        moves += [Move(file.name, name, file.checksum) for name, file in files.items()]
        first, *others = ({"name": name, "bytes": file.size, "checksum": file.checksum} for name, file in files.items())
        counts = {"rows": shard.summary.rows, "batches": shard.summary.batches or 0}
        joined = [{"rows": rows, "batches": batches, "bytes": size} for rows, batches, size in shard.blocks]
        shards.append(Shard.model_validate({**first, **counts, "companions": others, "joined": joined}))
    if staged.input_list:
        moves.append(Move(staged.input_list.name, INPUT_LIST, staged.input_list.checksum))
    records = kept[0].summary.seeds if kept else ()
    manifest = Manifest.model_validate(
        {
            "format": output.format,
            "rows": report.rows_out,
            "batches": None if kept and kept[0].summary.batches is None else report.batches,
            "digest": digest_of(shards),
            **describe_schema(kept[0].stored.schema if kept else pa.schema([])),
            "seeds": [record for record in records if "seed" in record],
            "tokenizers": [record for record in records if "tokenizer" in record],
            "report": report,
            "inputs": staged.inputs,
            **provenance,
            "shards": shards,
        }
    )
    return manifest, moves
