"""Picking rows, and runs of items, by index."""

from functools import cache
from itertools import pairwise

import numpy as np
import pyarrow as pa

from beam_tensor.arrow.layouts import safe_to_take
from beam_tensor.arrow.ragged import (
    Indices,
    allocate,
    as_bytes,
    as_lists,
    as_ragged,
    combined,
    from_bytes,
    item_bytes,
    offsets_of,
)
from beam_tensor.arrow.schemas import is_ragged
from beam_tensor.arrow.sizes import TEXTS
from beam_tensor.kernels.ragged import copy_runs, scatter_words

# Joining smaller pieces first costs less than calling the kernel on each.
_LEAST_PIECE_BYTES = 128 << 10
_FEW_ROWS = 1 << 16
_WORD_BYTES = (1, 2, 4, 8)


def take_rows(table: pa.Table, rows: Indices) -> pa.Table:
    """Return the given rows of a plain table, in that order. The indices must be in range."""
    return pa.Table.from_arrays([_take(combined(column), rows) for column in table.columns], schema=table.schema)


def scatter_rows(table: pa.Table, places: Indices) -> pa.Table:
    """Return a plain table with row i at `places[i]`, which must be a permutation.

    Unlike `take_rows`, this reads in order, and does not first join a table that is in several pieces.
    """
    rows, moved = cache(lambda: inverse(places)), {}
    if len(places) <= _FEW_ROWS:  # such a table may have hundreds of columns, which Arrow moves in one call
        numbers = [index for index, type in enumerate(table.schema.types) if pa.types.is_primitive(type)]
        moved = dict(zip(numbers, table.select(numbers).take(rows()).columns, strict=True)) if numbers else {}
    for index, column in enumerate(table.columns):
        if index not in moved:
            moved[index] = _scatter(column, places) or _rearranged(column, rows())
    return pa.Table.from_arrays([moved[index] for index in range(len(moved))], schema=table.schema)


def inverse(permutation: Indices) -> Indices:
    result = np.empty(len(permutation), np.int64)
    result[permutation] = np.arange(len(permutation))
    return result


def take_runs(items: pa.Array, starts: Indices, lengths: Indices) -> pa.Array:
    """Return `items[starts[i]:][:lengths[i]]` for every i, end to end."""
    places = offsets_of(lengths)
    if (data := as_bytes(items)) is None:
        return safe_to_take(items).take(np.arange(places[-1]) + np.repeat(starts - places[:-1], lengths))
    out = allocate((int(places[-1]), data.shape[1]))
    copy_runs(data, starts, lengths, out, places[:-1])
    return from_bytes(out, items.type)


def _take(array: pa.Array, rows: Indices) -> pa.Array:
    # Arrow's take visits every item of a list, where the kernel copies each row at once.
    if pa.types.is_fixed_size_list(array.type) and (data := as_bytes(array)) is not None:
        out = allocate((len(rows), data.shape[1]))
        return from_bytes(data.take(rows, axis=0, out=out, mode="clip"), array.type)  # "raise" would buffer `out`
    if not _is_plain_ragged(array):
        return safe_to_take(array).take(rows)
    items, lengths = as_ragged(array)
    taken = lengths[rows]
    return as_lists(take_runs(items, offsets_of(lengths)[rows], taken), taken, array.type)


def _rearranged(column: pa.ChunkedArray, rows: Indices) -> pa.Array | pa.ChunkedArray:
    """Pieces of text that only change places, as when rows are cut anew, need no copy."""
    if column.type in TEXTS and len(rows) and len(breaks := np.flatnonzero(np.diff(rows) != 1)) < column.num_chunks:
        runs = pairwise([0, *(breaks + 1).tolist(), len(rows)])
        return pa.chunked_array([part for start, end in runs for part in column.slice(rows[start], end - start).chunks])
    return _take(combined(column), rows)


def _scatter(column: pa.ChunkedArray, places: Indices) -> pa.Array | None:
    """Move a column of plain bytes, or of lists or structs of those. Returns None for any other."""
    if column.null_count or not len(places):
        return None
    if pa.types.is_struct(column.type) and column.type.num_fields:
        fields = [_scatter(field, places) for field in column.flatten()]
        return None if any(f is None for f in fields) else pa.StructArray.from_arrays(fields, fields=list(column.type))
    if not (_is_plain_ragged(column) or item_bytes(column.type) in _WORD_BYTES):
        return None
    is_small = column.get_total_buffer_size() <= _LEAST_PIECE_BYTES * column.num_chunks
    pieces = [combined(column)] if is_small else column.chunks
    return (_scatter_lists if is_ragged(column.type) else _scatter_words)(pieces, places)


def _scatter_words(pieces: list[pa.Array], places: Indices) -> pa.Array | None:
    out, first = allocate(places.shape, f"u{item_bytes(pieces[0].type)}"), 0
    for piece in pieces:
        if (data := as_bytes(piece)) is None:
            return None
        scatter_words(data.reshape(-1).view(out.dtype), places[first : first + len(piece)], out)
        first += len(piece)
    return from_bytes(out, pieces[0].type)


def _scatter_lists(pieces: list[pa.Array], places: Indices) -> pa.Array | None:
    type, opened, moved = pieces[0].type, list(map(as_ragged, pieces)), allocate(places.shape, np.int64)
    scatter_words(np.concatenate([lengths for _, lengths in opened]).view(np.uint64), places, moved.view(np.uint64))
    offsets, first = offsets_of(moved), 0
    out, starts = allocate((int(offsets[-1]), item_bytes(type.value_type) or 0)), offsets.take(places)
    for items, lengths in opened:
        if (data := as_bytes(items)) is None:
            return None
        copy_runs(data, offsets_of(lengths)[:-1], lengths, out, starts[first : first + len(lengths)])
        first += len(lengths)
    return as_lists(from_bytes(out, type.value_type), moved, type)


def _is_plain_ragged(column: pa.Array | pa.ChunkedArray) -> bool:
    return is_ragged(column.type) and not column.null_count and item_bytes(column.type.value_type) is not None
