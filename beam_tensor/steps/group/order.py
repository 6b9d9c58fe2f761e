"""The order of events: by the hash of their key, then by `order_by`, then as they came."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from beam_tensor.arrow.ragged import Indices, combined, offsets_of
from beam_tensor.arrow.take import inverse
from beam_tensor.kernels.hashing import Words
from beam_tensor.kernels.ordering import sort_rows
from beam_tensor.steps.group.options import KEY, GroupOptions
from beam_tensor.steps.keys import HIGH, LOW, column_of, hash_keys, rank_hashes, rank_keys, run_offsets
from beam_tensor.steps.number import sortable, sorted_order
from beam_tensor.steps.ordering import ordered_words
from beam_tensor.steps.place import POSITION


def key_columns(events: pa.Table) -> list[pa.Array]:
    return list(combined(events.column(KEY)).flatten())


def with_sort_keys(events: pa.Table, positions: Indices) -> pa.Table:
    for name, words in {**hash_keys(key_columns(events)), POSITION: positions}.items():
        events = events.append_column(name, pa.array(words))
    return events


def sort_events(events: pa.Table, order_by: Sequence[str]) -> tuple[Indices, Indices]:
    """Return the rows in order, and the offsets of each key's run among them. Events need their positions."""
    if HIGH in events.schema.names:
        ranks = rank_hashes(column_of(events, HIGH), column_of(events, LOW))
    else:
        ranks = rank_keys(key_columns(events))
    positions = column_of(events, POSITION).view(np.uint64)
    words = _as_words(events, order_by) if order_by and len(ranks) else positions
    return sort_rows(ranks, words, positions), offsets_of(np.bincount(ranks))


def history_offsets(events: pa.Table, options: GroupOptions) -> Indices:
    """Return where the histories lie in events that are in order."""
    high, low, begins = column_of(events, HIGH), column_of(events, LOW), np.ones(events.num_rows, bool)
    begins[1:] = (high[1:] != high[:-1]) | (low[1:] != low[:-1])
    if options.gap:
        begins[1:] |= options.gap.is_exceeded(sortable(events, options.order_by[0]))
    return run_offsets(begins)


def _as_words(events: pa.Table, order_by: Sequence[str]) -> Words:
    """Return a word for each event that sorts as its `order_by` does. Ties may be settled already."""
    first, *others = columns = [sortable(events, name) for name in order_by]
    if others or pa.types.is_boolean(first.type) or not pa.types.is_primitive(first.type):
        keys = pa.table([*columns, events.column(POSITION)], names=[*order_by, POSITION])
        return inverse(sorted_order(keys)).view(np.uint64)
    return ordered_words(first)
