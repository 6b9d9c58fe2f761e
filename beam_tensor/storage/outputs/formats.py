"""The formats that shards are stored in, and what every shard says of its batches."""

import json
from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beam_tensor.arrow.ragged import Indices
from beam_tensor.storage.outputs import arrow, jsonl, megatron, parquet, safetensors, tfrecord
from beam_tensor.storage.outputs.blocks import Block, Pieces
from beam_tensor.storage.outputs.parquet.schema import stored_schema as stored_in_parquet
from beam_tensor.storage.outputs.records import RecordShards

# In a shard's own metadata: its batches, as JSON pairs of [rows in a batch, how many such batches follow].
BATCH_ROWS = b"beam_tensor.batch_rows"


Writer = Callable[[pa.Table, Indices | None, pa.NativeFile], None]
Joiner = Callable[[Pieces, pa.Schema, pa.NativeFile], None]


class ShardFormat(NamedTuple):
    # The suffix of each file of a shard, and what writes a table and its batches there. Equal tables give equal bytes.
    writers: Mapping[str, Writer]
    # For the same suffixes, what copies several shards into one of the given schema, holding one of them at a time.
    joiners: Mapping[str, Joiner]
    # Takes those files, open and in that order, and the schema that they were stored in. Reads only the block's bytes.
    read_block: Callable[[Sequence[pa.NativeFile], pa.Schema, Block], pa.Table]
    # The same for a whole shard.
    read: Callable[[Sequence[pa.NativeFile], pa.Schema], pa.Table]
    # The schema in which the format can hold a table.
    stored_schema: Callable[[pa.Table], pa.Schema] = attrgetter("schema")
    # Whether `read` gives views of a mapped file, with nothing to decode.
    mappable: bool = True
    # Whether a file is one record after another, as other programs write too. See `records.py`.
    is_records: bool = False

    @property
    def suffix(self) -> str:
        """That of the file which names the shard."""
        return next(iter(self.writers))


def _of_records(shards: RecordShards) -> ShardFormat:
    writers, joiners = {shards.suffix: shards.write}, {shards.suffix: shards.join}
    return ShardFormat(writers, joiners, shards.read_block, shards.read, mappable=False, is_records=True)


FORMATS = {
    "parquet": ShardFormat(
        {".parquet": parquet.write},
        {".parquet": parquet.join},
        parquet.read_block,
        parquet.read,
        stored_in_parquet,
        mappable=False,
    ),
    "arrow": ShardFormat({".arrow": arrow.write}, {".arrow": arrow.join}, arrow.read_block, arrow.read),
    "safetensors": ShardFormat(
        {".safetensors": safetensors.write},
        {".safetensors": safetensors.join},
        safetensors.read_block,
        safetensors.read,
    ),
    "megatron": ShardFormat(
        {".bin": megatron.write_tokens, ".idx": megatron.write_index},
        {".bin": megatron.join_tokens, ".idx": megatron.join_index},
        megatron.read_block,
        megatron.read,
        megatron.stored_schema,
    ),
    **{name: _of_records(RecordShards(name, jsonl.encode, jsonl.decode)) for name in ("jsonl", "jsonl.gz")},
    **{name: _of_records(RecordShards(name, tfrecord.encode, tfrecord.decode)) for name in ("tfrecord", "tfrecord.gz")},
}
RECORD_SUFFIXES = tuple(format.suffix for format in FORMATS.values() if format.is_records)
SUFFIXES = tuple(suffix for format in FORMATS.values() for suffix in format.writers)


def batch_metadata(batches: Indices | None) -> dict[bytes, bytes] | None:
    """
    >>> batch_metadata(np.array([0, 8, 16, 19]))
    {b'beam_tensor.batch_rows': b'[[8,2],[3,1]]'}
    """
    if batches is None:
        return None
    sizes = np.diff(batches)
    firsts = np.flatnonzero(np.diff(sizes, prepend=-1))
    runs = np.column_stack([sizes[firsts], np.diff(firsts, append=len(sizes))])
    return {BATCH_ROWS: json.dumps(runs.tolist(), separators=(",", ":")).encode()}


def batch_offsets(metadata: Mapping[bytes, bytes] | None) -> Indices | None:
    """The inverse of `batch_metadata`."""
    if not metadata or BATCH_ROWS not in metadata:
        return None
    sizes, repeats = np.array(json.loads(metadata[BATCH_ROWS]), np.int64).reshape(-1, 2).T
    return np.concatenate([[0], np.cumsum(np.repeat(sizes, repeats))])
