"""Reading Parquet."""

import io
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from beam_tensor.storage.inputs.blocks import Block, Contents, Opener
from beam_tensor.tables.schemas import holds_fixed_size_list

MAGIC = b"PAR1"
_VALUE_BYTES = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4, "INT64": 8, "DOUBLE": 8, "INT96": 8}
# With a buffer, a column is streamed page by page, so one huge row group is never held whole.
_BUFFER_BYTES = 4 << 20


def survey(path: str, open: Opener, columns: Sequence[str] | None, block_bytes: int) -> Contents:
    with open(False) as source:
        file = pq.ParquetFile(source)
        leaves = _leaves(file, columns)
        # Rows are counted by row group, since some writers leave the file's own count at 0.
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        blocks = [Block(index, 0, group.num_rows, _decoded_bytes(group, leaves)) for index, group in enumerate(groups)]
        return Contents(file.schema_arrow, blocks)


def read(
    path: str, open: Opener, schema: pa.Schema, locator: int, rows: int, piece_bytes: int
) -> Iterator[pa.RecordBatch]:
    with open(False) as source:
        file = _open_for_rows(source, schema.names)
        leaves = _leaves(file, schema.names)
        for index in range(locator, file.num_row_groups):
            group = file.metadata.row_group(index)
            if not group.num_rows:
                continue
            piece_rows = piece_bytes * group.num_rows // max(1, _decoded_bytes(group, leaves))
            # Leaves are chosen by index, because ParquetFile takes a dot in a name for a path into a struct.
            yield from file.reader.iter_batches(max(1, min(piece_rows, rows)), [index], leaves, use_threads=False)
            rows -= group.num_rows


def _open_for_rows(source: pa.NativeFile, columns: Sequence[str]) -> pq.ParquetFile:
    def open_with(metadata: pq.FileMetaData | None) -> pq.ParquetFile:
        return pq.ParquetFile(
            source, metadata=metadata, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
        )

    file = open_with(None)
    if not any(holds_fixed_size_list(field.type) for field in file.schema_arrow if field.name in columns):
        return file
    # pyarrow fails on a null fixed-size list. Without the Arrow schema it reads plain lists, cast back later.
    footer = io.BytesIO()
    file.metadata.write_metadata_file(footer)
    return open_with(pq.read_metadata(pa.BufferReader(footer.getvalue().replace(b"ARROW:schema", b"ARROW:unused"))))


def _leaves(file: pq.ParquetFile, columns: Sequence[str] | None) -> list[int]:
    return [index for index, path in enumerate(file.reader.column_paths) if columns is None or path[0] in columns]


def _decoded_bytes(group: pq.RowGroupMetaData, leaves: Sequence[int]) -> int:
    return sum(_leaf_bytes(group.column(leaf)) for leaf in leaves)


def _leaf_bytes(leaf: pq.ColumnChunkMetaData) -> int:
    if leaf.physical_type in _VALUE_BYTES:
        return int(leaf.num_values * _VALUE_BYTES[leaf.physical_type])
    # The footer gives the size of text only as encoded, which a dictionary shrinks. The extremes hint at its length.
    statistics, length = leaf.statistics, 0
    if statistics is not None and statistics.has_min_max:
        length = (len(statistics.min_raw) + len(statistics.max_raw)) // 2
    return int(max(leaf.total_uncompressed_size, leaf.num_values * (4 + length)))
