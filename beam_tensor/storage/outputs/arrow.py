"""Shards in the Arrow IPC file format: an uncompressed record batch for each block, so that a reader can map it."""

from collections.abc import Sequence

import pyarrow as pa

from beam_tensor.arrow.ragged import Indices
from beam_tensor.storage.outputs.blocks import Block, Pieces


def write(table: pa.Table, batches: Indices | None, sink: pa.NativeFile) -> None:
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table.combine_chunks())


def read(files: Sequence[pa.NativeFile], schema: pa.Schema) -> pa.Table:
    return pa.ipc.open_file(files[0]).read_all()


def join(pieces: Pieces, schema: pa.Schema, sink: pa.NativeFile) -> None:
    with pa.ipc.new_file(sink, schema) as writer:
        for piece in pieces:
            writer.write_table(pa.ipc.open_file(piece.read(".arrow")).read_all())


def read_block(files: Sequence[pa.NativeFile], schema: pa.Schema, block: Block) -> pa.Table:
    reader = pa.ipc.open_file(files[0])
    if not block.rows:
        return reader.read_all()
    if block.number >= reader.num_record_batches:
        raise pa.ArrowInvalid("it has fewer record batches than the manifest lists")
    return pa.Table.from_batches([reader.get_batch(block.number)], reader.schema)
