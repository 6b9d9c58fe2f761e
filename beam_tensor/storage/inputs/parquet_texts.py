"""Decoding a Parquet column of text into indices and the dictionary that the file already has.

pyarrow can do so too, but it hashes every value of the dictionary, copies it for each batch, and lets it grow with the
row group once a writer has turned to plain pages. As for lists, all that is not usual is left to pyarrow.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from beam_tensor.arrow.dictionaries import concatenated, from_indices
from beam_tensor.arrow.ragged import Indices
from beam_tensor.arrow.schemas import plain_schema
from beam_tensor.arrow.sizes import TEXTS
from beam_tensor.kernels.dictionaries import Codes, measure, split_plain
from beam_tensor.kernels.page_runs import Bytes, find_lower_levels, look_up_runs
from beam_tensor.storage.inputs.parquet_pages import (
    COMPRESSIONS,
    DATA_PAGE,
    DICTIONARY_ENCODINGS,
    DICTIONARY_PAGE,
    MOST_PAGE_VALUES,
    PLAIN,
    RLE,
    Pages,
)
from beam_tensor.storage.outputs.parquet import thrift

# For fewer values in a row group, pyarrow is the quicker.
_LEAST_VALUES = 1 << 12
_LARGE = (pa.large_string(), pa.large_binary())


class _Values(NamedTuple):
    array: pa.Array
    offsets: Indices


def text_column(
    file: pa.NativeFile, field: pa.Field, leaf: pq.ColumnSchema, stored: pq.ColumnChunkMetaData, buffer_bytes: int
) -> "TextColumn | None":
    """Return a reader for a column of a row group, if it is worth having and the footer shows nothing unusual."""
    type = plain_schema(pa.schema([field])).field(0).type
    is_usual = (
        type in TEXTS
        and leaf.physical_type == "BYTE_ARRAY"
        and (leaf.max_repetition_level, leaf.max_definition_level) in ((0, 0), (0, 1))
        and stored.compression in COMPRESSIONS
        and not any(name.startswith("DELTA") for name in stored.encodings)
    )
    if not is_usual or stored.num_values < _LEAST_VALUES:
        return None
    pages = Pages(file, stored, buffer_bytes)
    return TextColumn(field.name, type, pages, stored.num_values, leaf.max_definition_level > 0)


class TextColumn:
    """One column of one row group. A plain page serves as its own dictionary."""

    def __init__(self, name: str, type: pa.DataType, pages: Pages, rows: int, has_levels: bool) -> None:
        self.field = pa.field(name, pa.dictionary(pa.int32(), type))
        self._type, self._pages, self._rows_left, self._has_levels = type, pages, rows, has_levels
        self._dictionary: _Values | None = None
        self._numbers = np.zeros(0, np.uint32)
        # The rows of the last page that have not been read, with -1 for a null, and the values that they point to.
        self._rest, self._values = np.zeros(0, np.int32), _Values(pa.array([], type), np.zeros(1, np.int64))

    def read(self, rows: int) -> tuple[pa.Array, int]:
        """Return the next rows, and the `nbytes` that they have when pyarrow decodes them, so that both cut alike."""
        runs: list[tuple[_Values, list[Codes]]] = []
        left = rows
        while left or not runs:
            while left and not len(self._rest):
                self._next_page()
            if not runs or runs[-1][0] is not self._values:
                runs.append((self._values, []))
            indices, self._rest = self._rest[:left], self._rest[left:]
            runs[-1][1].append(indices)
            left -= len(indices)
        parts, size = [], rows * (8 if self._type in _LARGE else 4)
        for values, pages in runs:
            indices = pages[0] if len(pages) == 1 else np.concatenate(pages)
            length, nulls = measure(values.offsets, indices)
            parts.append(from_indices(indices, values.array, has_nulls=nulls > 0))
            size += length
        array = parts[0] if len(parts) == 1 else concatenated(parts)
        return array, size + -(-rows // 8) * bool(array.null_count)

    def _next_page(self) -> None:
        if not self._rows_left:
            raise ValueError("the column has too few rows")
        header, body = self._pages.next()
        if header[1][1] == DICTIONARY_PAGE and self._dictionary is None:
            count, encoding = (header[7][1][id][1] for id in (1, 2))
            if encoding not in (PLAIN, DICTIONARY_ENCODINGS[0]):
                raise ValueError("the dictionary is of another kind")
            self._dictionary, self._numbers = self._plain(body, count), np.arange(count, dtype=np.uint32)
        else:
            self._open(header, body)

    def _open(self, header: thrift.Struct, body: Bytes) -> None:
        count, encoding, level_encoding = (header[5][1][id][1] for id in (1, 2, 3))
        if not (header[1][1] == DATA_PAGE and 0 <= count <= min(self._rows_left, MOST_PAGE_VALUES)):
            raise ValueError("the page is of another kind")
        nulls = np.zeros(0, np.int32)
        if self._has_levels:
            if level_encoding != RLE:
                raise ValueError("the levels are of another kind")
            size = int.from_bytes(body[:4].tobytes(), "little")
            nulls, body = _nulls(body[4 : 4 + size].reshape(size), count), body[4 + size :]
        if encoding == PLAIN:
            self._values, real = self._plain(body, count - len(nulls)), np.arange(count - len(nulls), dtype=np.int32)
        elif encoding in DICTIONARY_ENCODINGS and self._dictionary is not None:
            self._values, real = self._dictionary, np.empty(count - len(nulls), np.int32)
            look_up_runs(body, self._numbers, real.view(np.uint32))
        else:
            raise ValueError("the values are of another kind")
        self._rest, self._rows_left = real, self._rows_left - count
        if len(nulls):
            self._rest = np.zeros(count, np.int32)
            self._rest[nulls] = -1
            self._rest[self._rest == 0] = real

    def _plain(self, body: Bytes, count: int) -> _Values:
        if not 0 <= 4 * count <= len(body):
            raise ValueError("the page is too small for its values")
        offsets, data = np.empty(count + 1, np.int64), np.empty_like(body)
        if not split_plain(body, offsets, data):
            raise ValueError("a value runs past the page")
        buffers = offsets if self._type in _LARGE else offsets.astype(np.int32), data[: offsets[-1]]
        return _Values(pa.Array.from_buffers(self._type, count, [None, *map(pa.py_buffer, buffers)]), offsets)


def _nulls(levels: Bytes, count: int) -> Codes:
    """Most pages have no null, and say so in one run of ones, which needs no kernel."""
    is_one_run = 1 < len(levels) <= 6 and thrift.read_varint(levels.tobytes(), 0) == (count << 1, len(levels) - 1)
    return np.zeros(0, np.int32) if is_one_run and levels[-1] == 1 else find_lower_levels(levels, count, 1)[0]
