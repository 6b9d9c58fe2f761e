"""Decoding a Parquet column of lists of numbers.

pyarrow visits two levels for every number, which is most of its time on such a column. Here levels are read a run at a
time. Only what common writers make by default is understood. All else raises one of `UNUSUAL` and is left to pyarrow,
which also names damage.
"""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from beam_tensor.arrow.ragged import Indices, allocate, from_bytes, offsets_of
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

UNUSUAL = (ValueError, LookupError, TypeError, OverflowError, RecursionError, OSError)

_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
_STORED_BYTES = {"INT32": 4, "FLOAT": 4, "INT64": 8, "DOUBLE": 8}
_BUFFER_BYTES = 4 << 20
_FULL = 255


class _Lists(NamedTuple):
    """An entry for each innermost list, and for each row that is empty or null."""

    repetitions: Bytes  # the depth of the outermost list that begins with it
    definitions: Bytes  # `_FULL` if it has numbers
    firsts: Indices  # how many numbers of the column come before it


class _Page(NamedTuple):
    values: Bytes
    numbers: int
    is_plain: bool


def can_decode(field: pa.Field, leaf: pq.ColumnSchema, stored: pq.ColumnChunkMetaData) -> bool:
    *lists, number = _nesting(field.type)
    is_number = pa.types.is_integer(number) or number in (pa.float32(), pa.float64())
    return (
        bool(lists and is_number)
        and _STORED_BYTES.get(leaf.physical_type) == max(4, number.byte_width)
        and leaf.max_repetition_level == len(lists)
        and leaf.max_definition_level == field.nullable + sum(1 + type.value_field.nullable for type in lists)
        and stored.compression in COMPRESSIONS
    )


class ListColumn:
    """One column of one row group, in which rows may be null or empty, and nothing inside them is."""

    def __init__(self, file: pa.NativeFile, field: pa.Field, leaf: pq.ColumnSchema, stored: pq.ColumnChunkMetaData):
        self.field, self._leaf, self._pages = field, leaf, Pages(file, stored, _BUFFER_BYTES)
        self._levels_left, self._numbers_seen, self._numbers_taken = stored.num_values, 0, 0
        self._dictionary = self._numbers = np.zeros(0, f"u{_STORED_BYTES[leaf.physical_type]}")
        self._lists = _Lists(np.zeros(0, np.uint8), np.zeros(0, np.uint8), np.zeros(0, np.int64))

    def read(self, rows: int) -> pa.Array:
        """Return the next rows."""
        self._decode_past(rows)
        row_starts = np.append(np.flatnonzero(self._lists.repetitions == 0), len(self._lists.firsts))
        if row_starts[0]:
            raise ValueError("the column begins inside a row")
        end = row_starts[rows]
        count = (self._lists.firsts[end] if end < row_starts[-1] else self._numbers_seen) - self._numbers_taken
        repetitions, definitions, firsts = self._lists
        lists = _Lists(repetitions[:end], definitions[:end], np.append(firsts[:end] - self._numbers_taken, count))
        array = _nest(self.field, lists, self._numbers[:count])
        self._lists, self._numbers = _Lists(repetitions[end:], definitions[end:], firsts[end:]), self._numbers[count:]
        self._numbers_taken += count
        return array

    def _decode_past(self, rows: int) -> None:
        """A row may go on in the next page, so it is whole only once another has begun."""
        begun, lists, pages = np.count_nonzero(self._lists.repetitions == 0), [self._lists], []
        while begun <= rows and self._levels_left:
            header, body = self._pages.next()
            if header[1][1] == DICTIONARY_PAGE and not self._numbers_seen:
                self._dictionary = body.view(self._numbers.dtype).reshape(header[7][1][1][1]).copy()
                continue
            page_lists, page = self._open(header, body)
            begun += np.count_nonzero(page_lists.repetitions == 0)
            lists.append(page_lists)
            pages.append(page)
        if not pages:
            return
        at = len(self._numbers)
        numbers = allocate((at + sum(page.numbers for page in pages),), self._numbers.dtype)
        numbers[:at] = self._numbers
        for page in pages:
            out, at = numbers[at : at + page.numbers], at + page.numbers
            if page.is_plain:
                out.view(np.uint8)[:] = page.values.reshape(out.nbytes)
            else:
                look_up_runs(page.values, self._dictionary, out)
        self._lists, self._numbers = _Lists(*map(np.concatenate, zip(*lists, strict=True))), numbers

    def _open(self, header: thrift.Struct, body: Bytes) -> tuple[_Lists, _Page]:
        count, encoding, *level_encodings = (header[5][1][id][1] for id in (1, 2, 3, 4))
        is_known = header[1][1] == DATA_PAGE and encoding in (PLAIN, *DICTIONARY_ENCODINGS)
        if not (is_known and level_encodings == [RLE, RLE] and count <= min(self._levels_left, MOST_PAGE_VALUES)):
            raise ValueError("the page is of another kind")
        found = []
        for top in (self._leaf.max_repetition_level, self._leaf.max_definition_level):
            size = int.from_bytes(body[:4].tobytes(), "little")
            found.append(find_lower_levels(body[4 : 4 + size].reshape(size), count, top))
            body = body[4 + size :]
        (starts, repetitions), (blanks, blank_levels) = found
        definitions, firsts = np.full(len(starts), _FULL, np.uint8), starts + np.int64(self._numbers_seen)
        if len(blanks):
            at = np.searchsorted(starts, blanks)
            if blank_levels.max() > self.field.nullable or np.any(starts[at] != blanks) or repetitions[at].any():
                raise ValueError("something inside a row is null or empty")
            definitions[at] = blank_levels
            firsts -= offsets_of(definitions != _FULL)[:-1]
        self._levels_left -= count
        self._numbers_seen += count - len(blanks)
        return _Lists(repetitions, definitions, firsts), _Page(body, count - len(blanks), encoding == PLAIN)


def _nesting(type: pa.DataType) -> list[pa.DataType]:
    return [type, *_nesting(type.value_type)] if isinstance(type, _LISTS) else [type]


def _nest(field: pa.Field, lists: _Lists, numbers: NDArray[Any]) -> pa.Array:
    """`lists.firsts` counts from the first of these numbers, and ends with their count."""
    *types, number = _nesting(field.type)
    array = from_bytes(numbers.astype(f"u{number.byte_width}", copy=False), number)
    is_full, before = lists.definitions == _FULL, lists.firsts
    if np.diff(before)[~is_full].any():
        raise ValueError("an empty row goes on")
    for depth in reversed(range(1, len(types))):
        begins = (lists.repetitions <= depth) & is_full
        array, before = _as_lists(types[depth], before[np.append(begins, True)], array, None), offsets_of(begins)
    begins = lists.repetitions == 0
    is_null = lists.definitions[begins] < field.nullable
    offsets = before[np.append(begins, True)]
    return _as_lists(field.type, offsets, array, pa.array(is_null) if is_null.any() else None)


def _as_lists(type: pa.DataType, offsets: Indices, items: pa.Array, is_null: pa.Array | None) -> pa.Array:
    if pa.types.is_large_list(type):
        return pa.LargeListArray.from_arrays(offsets, items, type, mask=is_null)
    if pa.types.is_list(type):
        return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), items, type, mask=is_null)
    if not type.list_size or np.any(np.diff(offsets) != type.list_size):
        raise ValueError("a tensor is null, or of another shape")
    return pa.FixedSizeListArray.from_arrays(items, type=type)
