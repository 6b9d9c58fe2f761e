"""Putting our own tensor pages into a Parquet file that pyarrow wrote.

pyarrow writes the file with an empty list in each row of a tensor column, which has the same Parquet schema and costs
next to nothing. So the schema, the footer and every other column are pyarrow's, and only those chunks are replaced.
"""

from collections.abc import Mapping

import pyarrow as pa

from beam_tensor.storage.outputs import thrift
from beam_tensor.storage.outputs.tensor_pages import BYTE_STREAM_SPLIT, RLE, Tensor
from beam_tensor.storage.outputs.thrift import I32, I64, LIST, Struct

_MAGIC = b"PAR1"
# Field ids from parquet.thrift, in FileMetaData, RowGroup, ColumnChunk and ColumnMetaData.
_ROW_GROUPS = 4
_COLUMNS, _GROUP_BYTES, _ROWS, _GROUP_OFFSET, _GROUP_STORED_BYTES = 1, 2, 3, 5, 6
_METADATA = 3
_TYPE, _ENCODINGS, _PATH, _CODEC, _VALUES, _BYTES, _STORED_BYTES, _DATA_OFFSET = *range(1, 8), 9


def splice(skeleton: pa.Buffer, tensors: Mapping[str, Tensor], sink: pa.NativeFile) -> None:
    """Write `skeleton`, which has no dictionary pages, with the tensors' values in place of its empty lists."""
    footer_size = int.from_bytes(skeleton[-8:-4], "little")
    footer = thrift.decode(skeleton[-8 - footer_size : -8].to_pybytes())
    offset, row = sink.write(_MAGIC), 0
    for group in footer[_ROW_GROUPS][1][1]:
        group_offset, group_bytes, rows = offset, 0, group[_ROWS][1]
        for chunk in group[_COLUMNS][1][1]:
            column = chunk[_METADATA][1]
            if tensor := tensors.get(column[_PATH][1][1][0].decode()):
                _write_tensor(column, tensor, row, row + rows, offset, sink)
            else:
                _copy_chunk(column, skeleton, offset, sink)
            offset += column[_STORED_BYTES][1]
            group_bytes += column[_BYTES][1]
        group[_GROUP_BYTES] = I64, group_bytes
        group[_GROUP_OFFSET] = I64, group_offset
        group[_GROUP_STORED_BYTES] = I64, offset - group_offset
        row += rows
    encoded = thrift.encode(footer)
    sink.write(encoded + len(encoded).to_bytes(4, "little") + _MAGIC)


def _copy_chunk(column: Struct, skeleton: pa.Buffer, offset: int, sink: pa.NativeFile) -> None:
    sink.write(skeleton.slice(column[_DATA_OFFSET][1], column[_STORED_BYTES][1]))
    column[_DATA_OFFSET] = I64, offset


def _write_tensor(column: Struct, tensor: Tensor, begin: int, end: int, offset: int, sink: pa.NativeFile) -> None:
    size = stored = 0
    for page in tensor.pages(begin, end):
        size += len(page.header) + page.uncompressed_bytes
        stored += sink.write(page.header) + sink.write(page.body)
    # All else that pyarrow says of the chunk, such as its histograms of levels, describes the empty lists.
    for id in set(column) - {_TYPE, _ENCODINGS, _PATH, _CODEC, _VALUES, _BYTES, _STORED_BYTES, _DATA_OFFSET}:
        del column[id]
    column[_ENCODINGS] = LIST, (I32, [RLE, BYTE_STREAM_SPLIT])
    column[_VALUES] = I64, tensor.values[begin:end].size
    column[_BYTES] = I64, size
    column[_STORED_BYTES] = I64, stored
    column[_DATA_OFFSET] = I64, offset
