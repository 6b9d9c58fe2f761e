"""Shards that are one record after another, as in JSON Lines and TFRecord.

Such a file has no header and no footer, so shards are joined by putting their bytes end to end. The manifest has
their schema, and says where each block lies.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_tensor.arrow.bfloat16 import is_bfloat16
from beam_tensor.arrow.byte_strings import Bytes
from beam_tensor.arrow.conform import Cast, conform_array
from beam_tensor.arrow.ragged import Indices, combined, offsets_of
from beam_tensor.arrow.schemas import is_sequence
from beam_tensor.arrow.sizes import row_bytes
from beam_tensor.errors import TensorError
from beam_tensor.storage.outputs.blocks import Block, Pieces, read_range

# Encoding takes several times the memory of the rows, so it is done for this much at a time.
_RUN_BYTES = 2 << 20
# Higher levels take several times as long, and save a tenth.
_GZIP_LEVEL = 3


@dataclass(frozen=True)
class RecordShards:
    name: str
    encode: Callable[[pa.Table], Bytes]
    decode: Callable[[pa.Buffer, pa.Schema], pa.Table]

    @property
    def suffix(self) -> str:
        return f".{self.name}"

    @property
    def _is_gzip(self) -> bool:
        return self.name.endswith(".gz")

    def write(self, table: pa.Table, batches: Indices | None, sink: pa.NativeFile) -> None:
        if batches is not None:
            raise no_batches(self.name)
        runs = offsets_of(row_bytes(table) + 1)[:-1] // _RUN_BYTES
        for start, end in pairwise([0, *(np.flatnonzero(np.diff(runs)) + 1).tolist(), len(table)]):
            records = self.encode(_recast(table.slice(start, end - start), _with_floats(table.schema), _from_bits))
            # A gzip file may have many members, which readers take as one stream.
            sink.write(pa.Codec("gzip", _GZIP_LEVEL).compress(records) if self._is_gzip else records)

    def join(self, pieces: Pieces, schema: pa.Schema, sink: pa.NativeFile) -> None:
        for piece in pieces:
            sink.write(piece.read(self.suffix))

    def read(self, files: Sequence[pa.NativeFile], schema: pa.Schema) -> pa.Table:
        return self._decoded(read_range(files[0], 0, files[0].size()), schema)

    def read_block(self, files: Sequence[pa.NativeFile], schema: pa.Schema, block: Block) -> pa.Table:
        table = self._decoded(read_range(files[0], block.first_byte, block.bytes), schema)
        if len(table) != block.rows:
            raise pa.ArrowInvalid("it does not hold the rows that the manifest lists")
        return table

    def _decoded(self, content: pa.Buffer, schema: pa.Schema) -> pa.Table:
        if self._is_gzip:
            content = pa.input_stream(content, compression="gzip").read_buffer()
        return _recast(self.decode(content, _with_floats(schema)), schema, _to_bits)


def no_batches(format: str) -> TensorError:
    return TensorError(
        f"WriteTensors: the rows are batched, and {format} has no place for batches. "
        "Leave out `Batch` and `Bucket`, or choose another `format`."
    )


def _with_floats(schema: pa.Schema) -> pa.Schema:
    """A bfloat16 column holds bits, which a reader without the manifest would take for the numbers."""

    def widened(type: pa.DataType) -> pa.DataType:
        if pa.types.is_fixed_size_list(type):
            return pa.list_(widened(type.value_type), type.list_size)
        return pa.list_(widened(type.value_type)) if is_sequence(type) else pa.float32()

    return pa.schema(field.with_type(widened(field.type)) if is_bfloat16(field) else field for field in schema)


def _recast(table: pa.Table, schema: pa.Schema, cast: Cast) -> pa.Table:
    for index, field in enumerate(schema):
        if is_bfloat16(field):
            table = table.set_column(index, field, conform_array(combined(table.column(index)), field.type, cast))
    return table


def _from_bits(bits: pa.Array, type: pa.DataType) -> pa.Array:
    return pc.shift_left(bits.cast(pa.uint32()), pa.scalar(16, pa.uint32())).view(type)


def _to_bits(floats: pa.Array, type: pa.DataType) -> pa.Array:
    return pc.shift_right(floats.view(pa.uint32()), pa.scalar(16, pa.uint32())).cast(type)
