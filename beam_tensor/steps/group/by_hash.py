"""Grouping in one trip, for jobs in which no key can bring a receiver too much."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from beam_tensor.arrow.ragged import Indices
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.cutting import Cut
from beam_tensor.chunks.tally import Fate, count_rows
from beam_tensor.kernels.hashing import Words
from beam_tensor.steps.group.histories import Runs, check_sizes, count_events, finish, make_lists
from beam_tensor.steps.group.options import GroupOptions
from beam_tensor.steps.group.order import key_columns, sort_events
from beam_tensor.steps.keys import HIGH, hash_half
from beam_tensor.steps.number import sortable
from beam_tensor.steps.partitioning import receivers_by_hash
from beam_tensor.steps.place import with_positions
from beam_tensor.steps.step import Routed, Router, Routing, Totals
from beam_tensor.steps.text_order import Spellings, require_true_order, spellings_of

# A key that outweighs this part of a receiver's share is hot.
HOT_SHARE = 1 / 4
_COUNTERS = 1 << 16


def events_needed(options: GroupOptions) -> int | None:
    """Return how many of a key's events in any chunk decide its row, and whether that is too short or was cut."""
    return None if options.max_length is None or options.gap else max(options.min_length, options.max_length + 1)


@dataclass
class ByHash(Router):
    """Sends all events of a key to one receiver. A sender trims its hot keys first, where that cannot change a row."""

    options: GroupOptions
    # Needed if `order_by` may have text, since only all of a column can tell whether its order is the true one.
    measures: bool = False
    keeps_rows = needs_consecutive_positions = False

    def measure(self, chunk: Chunk, sizes: Indices, cut: Cut) -> dict[str, Spellings]:
        return spellings_of(chunk.table, self.options.order_by)

    def plan(self, totals: Totals) -> Routing:
        require_true_order("Group", totals.measures if self.measures else ())
        count = totals.cut.count_chunks(totals.rows, totals.size)
        return Routing(count, count)

    def route(self, chunk: Chunk, count: int, answer: None) -> Iterator[Routed]:
        chunk = with_positions(chunk, np.arange(chunk.start, chunk.start + len(chunk)))
        high = hash_half(key_columns(chunk.table), HIGH)
        if (needed := events_needed(self.options)) is not None:
            chunk, high = self._trim(chunk, high, needed, needed + HOT_SHARE * len(chunk) / count)
        yield Routed(chunk, receivers_by_hash(high, count))

    def assemble(self, chunk: Chunk, receiver: int, count: int) -> Chunk:
        chunk = chunk.with_table(chunk.table.combine_chunks())
        runs = Runs(*sort_events(chunk.table, self.options.order_by))
        if self.options.gap:
            pauses = self.options.gap.is_exceeded(sortable(chunk.table, self.options.order_by[0]).take(runs.rows))
            runs = runs._replace(offsets=np.union1d(runs.offsets, np.flatnonzero(pauses) + 1))
        lists, present = make_lists(chunk, runs, self.options)
        check_sizes(lists, chunk, runs.rows[runs.offsets[present]])
        return finish(lists)

    def _trim(self, chunk: Chunk, high: Words, needed: int, hot: float) -> tuple[Chunk, Words]:
        counters = (high & np.uint64(_COUNTERS - 1)).view(np.int64)
        if not (is_hot := np.bincount(counters) > hot).any():
            return chunk, high
        stays = ~is_hot[counters]
        suspects = np.flatnonzero(~stays)
        rows, offsets = sort_events(chunk.table.take(suspects), self.options.order_by)
        stays[Runs(suspects[rows], offsets).ends(np.minimum(np.diff(offsets), needed), self.options.keep)] = True
        kept, listed = np.flatnonzero(stays), self.options.listed(chunk.table.schema)
        items = count_events(chunk.table, listed, kept[:0], kept, makes=False)
        return chunk.take(kept).with_counts(items + count_rows(Fate.MERGED, len(chunk) - len(kept))), high[kept]
