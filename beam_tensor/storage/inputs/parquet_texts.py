"""Decoding a Parquet column of text into indices and the dictionary that the file already has.

pyarrow can do so too, but it hashes every value of the dictionary, copies it for each batch, and lets it grow with the
row group once a writer has turned to plain pages. As for lists, all that is not usual is left to pyarrow.
"""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from beam_tensor.arrow.dictionaries import concatenated, from_indices
from beam_tensor.arrow.schemas import plain_schema
from beam_tensor.arrow.sizes import TEXTS, row_bytes
from beam_tensor.kernels.dictionaries import split_plain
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


def decoded_bytes(array: pa.Array) -> int:
    """Return the `nbytes` that pyarrow's own decoding would have, so that rows are cut alike whichever reads them."""
    wider_offsets = 4 * len(array) * (array.type.value_type in _LARGE)
    validity = -(-len(array) // 8) * bool(array.null_count)
    return int(row_bytes(pa.table([array], [""])).sum() + wider_offsets + validity)


class TextColumn:
    """One column of one row group. A plain page serves as its own dictionary."""

    def __init__(self, name: str, type: pa.DataType, pages: Pages, rows: int, has_levels: bool) -> None:
        self.field = pa.field(name, pa.dictionary(pa.int32(), type))
        self._type, self._pages, self._rows_left, self._has_levels = type, pages, rows, has_levels
        self._dictionary: pa.Array | None = None
        self._numbers = np.zeros(0, np.uint32)
        # The rows of the last page that have not been read, and whether they point into the column's dictionary.
        self._rest, self._is_shared = pa.nulls(0, self.field.type), True

    def read(self, rows: int) -> pa.Array:
        """Return the next rows."""
        parts, are_shared = [], True
        while rows:
            if not len(self._rest):
                self._next_page()
                continue
            parts.append(self._rest[:rows])
            self._rest, rows = self._rest[rows:], rows - len(parts[-1])
            are_shared &= self._is_shared
        if len(parts) < 2:
            return parts[0] if parts else self._rest[:0]
        if not are_shared:
            return concatenated(parts)
        indices = pa.concat_arrays([part.indices for part in parts])
        return pa.DictionaryArray.from_arrays(indices, self._dictionary, safe=False)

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
        is_known = encoding == PLAIN or (encoding in DICTIONARY_ENCODINGS and self._dictionary is not None)
        if not (is_known and header[1][1] == DATA_PAGE and 0 <= count <= min(self._rows_left, MOST_PAGE_VALUES)):
            raise ValueError("the page is of another kind")
        nulls = np.zeros(0, np.int32)
        if self._has_levels:
            if level_encoding != RLE:
                raise ValueError("the levels are of another kind")
            size = int.from_bytes(body[:4].tobytes(), "little")
            nulls, body = find_lower_levels(body[4 : 4 + size].reshape(size), count, 1)[0], body[4 + size :]
        self._is_shared, self._rows_left = encoding != PLAIN, self._rows_left - count
        if self._is_shared:
            dictionary, indices = self._dictionary, np.empty(count - len(nulls), np.int32)
            look_up_runs(body, self._numbers, indices.view(np.uint32))
        else:
            dictionary, indices = self._plain(body, count - len(nulls)), np.arange(count - len(nulls), dtype=np.int32)
        is_null = None
        if len(nulls):
            is_null, real, indices = np.zeros(count, bool), indices, np.zeros(count, np.int32)
            is_null[nulls] = True
            indices[~is_null] = real
        self._rest = from_indices(indices, is_null, dictionary)

    def _plain(self, body: Bytes, count: int) -> pa.Array:
        if not 0 <= 4 * count <= len(body):
            raise ValueError("the page is too small for its values")
        offsets, data = np.empty(count + 1, np.int64), np.empty_like(body)
        if not split_plain(body, offsets, data):
            raise ValueError("a value runs past the page")
        buffers = offsets if self._type in _LARGE else offsets.astype(np.int32), data[: offsets[-1]]
        return pa.Array.from_buffers(self._type, count, [None, *map(pa.py_buffer, buffers)])
