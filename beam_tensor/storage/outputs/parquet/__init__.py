"""Shards as Parquet: a row group for each block, of small pages with an index, so that a batch can be read alone."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from beam_tensor.arrow.ragged import Indices
from beam_tensor.storage.outputs.blocks import Block, Pieces


def write(table: pa.Table, batches: Indices | None, sink: pa.NativeFile) -> None:
    from beam_tensor.storage.outputs.parquet.shard import write_shard  # here, so that reading does not load Numba

    write_shard(table, batches, sink)


def read(files: Sequence[pa.NativeFile], schema: pa.Schema) -> pa.Table:
    return pq.ParquetFile(files[0], page_checksum_verification=True).read(use_threads=False)


def join(pieces: Pieces, schema: pa.Schema, sink: pa.NativeFile) -> None:
    from beam_tensor.storage.outputs.parquet.shard import join_shards

    join_shards(pieces, schema, sink)


def read_block(files: Sequence[pa.NativeFile], schema: pa.Schema, block: Block) -> pa.Table:
    """A shard that was not joined is one block, however many row groups it has."""
    reader = pq.ParquetFile(files[0], page_checksum_verification=True)
    if block.rows == reader.metadata.num_rows:
        return reader.read(use_threads=False)
    return reader.read_row_group(block.number, use_threads=False)
