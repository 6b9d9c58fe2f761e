"""Picking rows, and runs of items, by index."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from beam_tensor.kernels.ragged import copy_runs
from beam_tensor.tables.chunk import Chunk, Indices
from beam_tensor.tables.ragged import allocate, as_bytes, as_lists, as_ragged, from_bytes, item_bytes, offsets_of, whole
from beam_tensor.tables.schemas import is_ragged


def take_rows(table: pa.Table, rows: Indices) -> pa.Table:
    """Return the given rows of a plain table, in that order. The indices must be in range."""
    return pa.Table.from_arrays([_take(whole(column), rows) for column in table.columns], schema=table.schema)


def take_chunk(chunk: Chunk, rows: Indices) -> Chunk:
    origins = None if chunk.origins is None else chunk.origins[rows]
    return replace(chunk, table=take_rows(chunk.table, rows), origins=origins)


def take_runs(items: pa.Array, starts: Indices, lengths: Indices) -> pa.Array:
    """Return `items[starts[i]:][:lengths[i]]` for every i, end to end."""
    places = offsets_of(lengths)
    if (data := as_bytes(items)) is None:
        return items.take(np.arange(places[-1]) + np.repeat(starts - places[:-1], lengths))
    out = allocate((int(places[-1]), data.shape[1]))
    copy_runs(data, starts, lengths, out, places[:-1])
    return from_bytes(out, items.type)


def _take(array: pa.Array, rows: Indices) -> pa.Array:
    # Arrow's take visits every item of a list, where the kernel copies each row at once.
    if not is_ragged(array.type) or array.null_count or item_bytes(array.type.value_type) is None:
        return array.take(rows)
    items, lengths = as_ragged(array)
    taken = lengths[rows]
    return as_lists(take_runs(items, offsets_of(lengths)[rows], taken), taken, array.type)
