"""Checking that the ids of outputs which are read together stand for the same values."""

import posixpath
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from beam_tensor.arrow.ragged import combined
from beam_tensor.arrow.row_hash import hash_values
from beam_tensor.chunks import marks
from beam_tensor.chunks.joining import VOCABULARY_DIGEST
from beam_tensor.errors import TensorError
from beam_tensor.storage.inputs.formats import reading
from beam_tensor.storage.outputs.root_record import FITTED, ROOT_RECORD
from beam_tensor.storage.store import Store

# Shards lie in an output's root, or in the folder of a branch, of a split, or of both.
_MAX_DEPTH = 3


class _Vocabulary(NamedTuple):
    path: str
    entries: np.ndarray  # each id beside the hash of its value, in the order of the ids


def has_vocabulary(schema: pa.Schema) -> bool:
    return any(marks.VOCABULARY in (field.metadata or ()) for field in schema)


def with_vocabulary_digests(
    store: Store, files: Sequence[tuple[str, pa.Schema]], wants: Callable[[str], bool]
) -> list[pa.Schema]:
    """Mark each column of ids with its vocabulary, so that `Concat` can compare them, or refuse files that disagree.

    A vocabulary agrees with one that extends it, and the longer one stands for both.
    """
    load, longest = cache(lambda path: _load(store, path)), dict[str, _Vocabulary]()
    found = [{f.name: _vocabulary_path(store, path, f) for f in schema if wants(f.name)} for path, schema in files]
    for name, path in ((name, path) for paths in found for name, path in paths.items() if path):
        short, long = sorted([longest.get(name, load(path)), load(path)], key=lambda one: len(one.entries))
        if not np.array_equal(short.entries, long.entries[: len(short.entries)]):
            raise TensorError(
                f"The ids in column {name!r} come from two vocabularies, {short.path} and {long.path}, so one id would "
                "stand for two values. Write one output again, with `load` in Vocabulary set to the other's file."
            )
        longest[name] = long
    digests = {name: xxhash.xxh3_64_hexdigest(one.entries.tobytes()) for name, one in longest.items()}
    return [
        pa.schema(marks.with_marks(f, {VOCABULARY_DIGEST: digests[f.name]}) if paths.get(f.name) else f for f in schema)
        for paths, (_, schema) in zip(found, files, strict=True)
    ]


def _vocabulary_path(store: Store, shard: str, field: pa.Field) -> str | None:
    # A column that already has a digest was encoded by an earlier job than the one that wrote this output.
    if (name := marks.mark_of(field, marks.VOCABULARY)) is None or marks.mark_of(field, VOCABULARY_DIGEST):
        return None
    folder = shard
    for _ in range(_MAX_DEPTH):
        folder = posixpath.dirname(folder)
        if not posixpath.basename(folder) or folder.endswith(":"):
            break
        for entry in store.walk(f"{folder}/{FITTED}"):
            if unquote(posixpath.basename(entry.path)) == f"{name}.parquet":
                return entry.path
        if store.file(f"{folder}/{ROOT_RECORD}"):
            break
    return None


def _load(store: Store, path: str) -> _Vocabulary:
    with reading(path), store.open(path) as file:
        table = pq.ParquetFile(file).read(["value", "id"])
    ids = table.column("id").to_numpy().astype(np.uint64)
    return _Vocabulary(path, np.column_stack([ids, hash_values(combined(table.column("value")), seed=0)]))
