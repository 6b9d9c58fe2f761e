"""Reading Parquet."""

import io
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache, lru_cache, partial
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from beam_tensor.arrow.conform import conform
from beam_tensor.arrow.schemas import holds_fixed_size_list, plain_schema
from beam_tensor.arrow.sizes import row_bytes
from beam_tensor.chunks.cutting import ROW_OVERHEAD
from beam_tensor.storage.inputs.fragments import FileMetadata, FileSource, Fragment, ParallelMap, only_rows
from beam_tensor.storage.inputs.parquet_lists import UNUSUAL, ListColumn, can_decode
from beam_tensor.storage.inputs.parquet_texts import TextColumn, text_column
from beam_tensor.storage.outputs.parquet import thrift

MAGIC = b"PAR1"
_VALUE_BYTES = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4, "INT64": 8, "DOUBLE": 8, "INT96": 8}
_OFFSET_BYTES = 4
# With a buffer, a column is streamed page by page, so one huge row group is never held whole.
_BUFFER_BYTES = 4 << 20
_ALL_BUFFERS_BYTES = 32 << 20
_FIRST_ROWS = 8
# For fewer values of a column in a piece, pyarrow is the quicker.
_LEAST_LIST_VALUES = 1 << 18
_SAMPLE_BYTES = 1 << 20
_SAMPLE_VALUES = 1 << 16
_HEADER_BYTES = 64  # of a dictionary's page

# Spark's INT96 times are in microseconds, and its year 9999 would wrap around in Arrow's default of nanoseconds.
_open = partial(
    pq.ParquetFile,
    buffer_size=_BUFFER_BYTES,
    pre_buffer=False,
    page_checksum_verification=True,
    coerce_int96_timestamp_unit="us",
)


def describe(file: FileSource, fragment_bytes: int, map: ParallelMap) -> FileMetadata:
    with file.open() as source:
        footer = _open(source)
        widths = _value_bytes(footer, file.options.wants, fragment_bytes, partial(_dictionary_bytes, source, footer))
        # Rows are counted by row group, since some writers leave the file's own count at 0.
        groups = (footer.metadata.row_group(index) for index in range(footer.num_row_groups))
        fragments = [Fragment(i, 0, group.num_rows, _decoded_bytes(group, widths)) for i, group in enumerate(groups)]
        return FileMetadata(footer.schema_arrow, fragments)


def read(
    file: FileSource, schema: pa.Schema, locator: int, skip: int, rows: int, piece_bytes: int
) -> Iterator[pa.Table | pa.RecordBatch]:
    with file.open() as source:
        parquet = _open(source)
        if (leaves := parquet.metadata.num_columns) * _BUFFER_BYTES > _ALL_BUFFERS_BYTES:
            parquet = _open(source, metadata=parquet.metadata, buffer_size=_ALL_BUFFERS_BYTES // leaves)
        names = set(schema.names)
        widths = _value_bytes(parquet, names.__contains__, piece_bytes, _sampler(file, source, parquet))
        own = pa.schema(field for field in parquet.schema_arrow if field.name in names)
        has_tensors = any(map(holds_fixed_size_list, own.types))
        encoded = {field.name for field in schema if pa.types.is_dictionary(field.type) and not has_tensors}
        parquet = _without_arrow_schema(source, parquet) if has_tensors else parquet
        reader = _Reader(source, parquet, own, widths, encoded)
        pieces = only_rows(reader.pieces(locator, skip + rows, piece_bytes), skip, rows)
        yield from map(partial(conform, schema=plain_schema(own)), pieces) if has_tensors else pieces


def _without_arrow_schema(source: pa.NativeFile, file: pq.ParquetFile) -> pq.ParquetFile:
    """pyarrow fails on a null fixed-size list. This way it reads plain lists, which are cast back."""
    footer = io.BytesIO()
    file.metadata.write_metadata_file(footer)
    bare = footer.getvalue().replace(b"ARROW:schema", b"ARROW:unused")
    return _open(source, metadata=pq.read_metadata(pa.BufferReader(bare)))


class _Reader(NamedTuple):
    source: pa.NativeFile
    file: pq.ParquetFile
    schema: pa.Schema  # of the wanted columns
    widths: dict[int, float]
    encoded: set[str]  # the columns of text that are wanted as dictionaries

    def pieces(self, first_group: int, rows: int, piece_bytes: int) -> Iterator[pa.RecordBatch]:
        """`rows` is the most that will be wanted."""
        for index in range(first_group, self.file.num_row_groups):
            group, done = self.file.metadata.row_group(index), 0
            if group.num_rows and (ours := self._long_lists(group, piece_bytes) | self._texts(group)):
                with suppress(*UNUSUAL):
                    for piece in self._decode(index, ours, rows, piece_bytes):
                        done += piece.num_rows
                        yield piece
            if done < group.num_rows:
                yield from only_rows(self._decode(index, {}, rows, piece_bytes), done, group.num_rows - done)
            rows -= group.num_rows

    def _long_lists(self, group: pq.RowGroupMetaData, piece_bytes: int) -> dict[int, ListColumn]:
        pieces, paths, lists = max(1.0, self._cost(group) / piece_bytes), self.file.reader.column_paths, {}
        for index in self.widths:
            if (stored := group.column(index)).num_values >= _LEAST_LIST_VALUES * pieces:
                column = self.schema.field(paths[index][0]), self.file.schema.column(index), stored
                if can_decode(*column):
                    lists[index] = ListColumn(self.source, *column)
        return lists

    def _texts(self, group: pq.RowGroupMetaData) -> dict[int, TextColumn]:
        paths, texts = self.file.reader.column_paths, {}
        buffer_bytes = min(_BUFFER_BYTES, _ALL_BUFFERS_BYTES // max(1, len(self.widths)))
        for index in self.widths:
            if (name := paths[index][0]) in self.encoded:
                column = self.schema.field(name), self.file.schema.column(index), group.column(index)
                if text := text_column(self.source, *column, buffer_bytes):
                    texts[index] = text
        return texts

    def _decode(
        self, index: int, ours: Mapping[int, ListColumn | TextColumn], rows: int, piece_bytes: int
    ) -> Iterator[pa.RecordBatch]:
        group, reader = self.file.metadata.row_group(index), self.file.reader
        rows_left, bytes_left = group.num_rows, self._cost(group)
        most_rows = max(1, min(piece_bytes * rows_left // max(1, bytes_left), rows))
        piece_rows = most_rows if bytes_left <= piece_bytes else min(most_rows, _FIRST_ROWS)
        # Leaves are chosen by index, because ParquetFile takes a dot in a name for a path into a struct.
        leaves = [leaf for leaf in self.widths if leaf not in ours]
        others = reader.iter_batches(piece_rows, [index], leaves, use_threads=False)
        while rows_left > 0:
            # With no leaves, pyarrow would keep to the first size.
            piece = next(others, None) if leaves else pa.record_batch({"": pa.nulls(piece_rows)}).select([])[:rows_left]
            if piece is None:
                return
            size = piece.nbytes + piece.num_rows * ROW_OVERHEAD
            for column in ours.values():
                array, decoded_bytes = _next_rows(column, piece.num_rows)
                piece, size = piece.append_column(column.field, array), size + decoded_bytes
            yield piece
            # Rows may be sorted by length, so the next piece allows for both the rows just seen and those to come.
            rows, rows_left, bytes_left = rows - piece.num_rows, rows_left - piece.num_rows, bytes_left - size
            mean = max(1, size / max(1, piece.num_rows), bytes_left / max(1, rows_left))
            piece_rows = max(1, min(int(piece_bytes / mean), most_rows, rows))
            reader.set_batch_size(piece_rows)

    def _cost(self, group: pq.RowGroupMetaData) -> int:
        return int(_decoded_bytes(group, self.widths) + group.num_rows * ROW_OVERHEAD)


def _next_rows(column: ListColumn | TextColumn, rows: int) -> tuple[pa.Array, int]:
    if isinstance(column, TextColumn):
        return column.read(rows)
    lists = column.read(rows)
    return lists, lists.nbytes


def _decoded_bytes(group: pq.RowGroupMetaData, widths: dict[int, float]) -> int:
    size = 0
    for index, width in widths.items():
        leaf = group.column(index)
        size += max(int(leaf.num_values * width), leaf.total_uncompressed_size * (leaf.physical_type == "BYTE_ARRAY"))
    return size


def _value_bytes(
    file: pq.ParquetFile, wants: Callable[[str], bool], harmless_bytes: int, measure: Callable[[int, int], float]
) -> dict[int, float]:
    """Return the decoded bytes of one value, for the index of each leaf of the wanted columns.

    The footer gives the size of text only as encoded, which a dictionary may shrink a millionfold. So `measure` is
    asked about the row group and leaf where that could matter most.
    """
    widths: dict[int, float] = {}
    for index, path in enumerate(file.reader.column_paths):
        if not wants(path[0]):
            continue
        leaf = file.schema.column(index)
        if leaf.physical_type != "BYTE_ARRAY":
            widths[index] = _VALUE_BYTES.get(leaf.physical_type, leaf.length)
            continue
        at_worst = [
            part.num_values * part.total_uncompressed_size * any("DICTIONARY" in name for name in part.encodings)
            for part in (file.metadata.row_group(group).column(index) for group in range(file.num_row_groups))
        ]
        is_harmless = sum(at_worst) <= harmless_bytes
        widths[index] = _OFFSET_BYTES if is_harmless else measure(at_worst.index(max(at_worst)), index)
    return widths


def _dictionary_bytes(source: pa.NativeFile, file: pq.ParquetFile, group: int, index: int) -> float:
    """Return the mean size of a dictionary's values, from the header of its page.

    pyarrow's metadata lacks both numbers, and a sample would make planning read up to 4 MB of every column and file.
    """
    leaf = file.metadata.row_group(group).column(index)
    source.seek(leaf.dictionary_page_offset or leaf.data_page_offset)
    start = source.read(_HEADER_BYTES)
    try:
        header = thrift.decode(start)
        size, values = header[2][1], header[7][1][1][1]  # uncompressed_page_size, dictionary_page_header.num_values
        return float(max(0, size) / max(1, values))
    except UNUSUAL:  # not a dictionary's page
        return _OFFSET_BYTES


def _sampler(file: FileSource, source: pa.NativeFile, parquet: pq.ParquetFile) -> Callable[[int, int], float]:
    """Every task of a file would take the same samples, so a process remembers them."""
    known = cache(lambda: _samples_of(file.path, file.store.stamp(file.path)))

    def sampled(group: int, index: int) -> float:
        if (group, index) not in known():
            known()[group, index] = _sampled_bytes(source, parquet, group, index)
        return known()[group, index]

    return sampled


@lru_cache(maxsize=256)
def _samples_of(path: str, stamp: object) -> dict[tuple[int, int], float]:
    return {}


def _sampled_bytes(source: pa.NativeFile, file: pq.ParquetFile, group: int, index: int) -> float:
    """Return the mean size of the first values, which unlike the dictionary's allows for how often each occurs."""
    leaf, rows = file.metadata.row_group(group).column(index), file.metadata.row_group(group).num_rows
    share = min(1, _SAMPLE_BYTES / leaf.total_uncompressed_size, _SAMPLE_VALUES / leaf.num_values)
    if len(path := file.reader.column_paths[index]) == 1:
        field = pa.field(path[0], pa.binary())
        with suppress(*UNUSUAL):
            if text := text_column(source, field, file.schema.column(index), leaf, _SAMPLE_BYTES):
                return float(row_bytes(pa.table({"": text.read(max(1, int(rows * share)))[0]})).mean())
    reader = _open(source, metadata=file.metadata, read_dictionary=[index]).reader
    for sample in reader.iter_batches(max(1, int(rows * share)), [group], [index], use_threads=False):
        return float(row_bytes(pa.table(sample)).mean() * rows / leaf.num_values)
    return _OFFSET_BYTES
