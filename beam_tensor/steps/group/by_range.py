"""Grouping whatever the skew: sort all events into even ranges, then join the histories that span several."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from beam_tensor.arrow.conform import concatenate, conform
from beam_tensor.arrow.limits import MAX_ROW_BYTES
from beam_tensor.arrow.ragged import Indices, as_lists, as_ragged, combined, sum_runs
from beam_tensor.arrow.sizes import row_bytes
from beam_tensor.chunks.chunk import PRIVATE, Chunk
from beam_tensor.chunks.cutting import Cut
from beam_tensor.chunks.tally import Fate, count_rows
from beam_tensor.steps.group.histories import Runs, check_sizes, finish, make_lists, too_large
from beam_tensor.steps.group.options import KEY, GroupOptions
from beam_tensor.steps.group.order import history_offsets, sort_events, with_sort_keys
from beam_tensor.steps.keys import HIGH, LOW, column_of, run_offsets
from beam_tensor.steps.partitioning import choose_splitters, sample_by_size
from beam_tensor.steps.place import with_positions, without_positions
from beam_tensor.steps.step import Routed, Router, Routing, Totals
from beam_tensor.steps.text_order import Spellings, require_true_order, spellings_of

_PART = f"{PRIVATE}part"


class _Sample(NamedTuple):
    events: Chunk  # which pickles its schema whole
    rows: Indices
    weights: np.ndarray
    spellings: dict[str, Spellings]


@dataclass
class SortEvents(Router):
    """Sorts events into ranges of about equal bytes. A hot key fills as many as it needs."""

    options: GroupOptions
    measures = True

    def measure(self, chunk: Chunk, sizes: Indices, cut: Cut) -> _Sample:
        rows, weights = sample_by_size(sizes, cut)
        events = Chunk(chunk.table.select([KEY, *self.options.order_by])).take(rows)
        return _Sample(events, rows, weights, spellings_of(chunk.table, self.options.order_by))

    def plan(self, totals: Totals) -> Routing:
        schema = pa.schema(map(totals.schema.field, [KEY, *self.options.order_by]))
        samples: Sequence[_Sample] = totals.measures
        require_true_order("Group", (sample.spellings for sample in samples))
        positions = np.concatenate([start + sample.rows for start, sample in zip(totals.starts, samples, strict=True)])
        events = concatenate([conform(sample.events.table, schema) for sample in samples])
        events = with_sort_keys(events, positions).drop_columns(KEY)
        order = sort_events(events, self.options.order_by)[0]
        weights = np.concatenate([sample.weights for sample in samples])
        count = totals.cut.count_chunks(totals.rows, totals.size)
        return Routing(count, Chunk(events).take(choose_splitters(order, weights, count)))

    def route(self, chunk: Chunk, splitters: Chunk, answer: None) -> Iterator[Routed]:
        chunk = chunk.with_table(with_sort_keys(chunk.table, chunk.start + np.arange(len(chunk))))
        high, edges = column_of(chunk.table, HIGH), column_of(splitters.table, HIGH)
        receivers = np.searchsorted(edges, high)
        if len(edges) and len(tied := np.flatnonzero(edges.take(receivers, mode="clip") == high)):
            both = concatenate([chunk.table.select(splitters.table.schema.names).take(tied), splitters.table])
            order = sort_events(both, self.options.order_by)[0]
            is_splitter = order >= len(tied)
            receivers[tied[order[~is_splitter]]] = np.cumsum(is_splitter)[~is_splitter]
        yield Routed(chunk, receivers)

    def assemble(self, chunk: Chunk, receiver: int, splitters: Chunk) -> Chunk:
        order = sort_events(chunk.table, self.options.order_by)[0]
        return without_positions(chunk)[0].take(order)


class _Part(NamedTuple):
    """The events of one history that lie in one chunk."""

    events: int
    size: int


class _Edges(NamedTuple):
    """A chunk's first and last event, and the parts that hold them: only one, if it is the same."""

    events: Chunk
    parts: list[_Part]


class _Neighbours(NamedTuple):
    """What a chunk is told of its first and last history. Each goes to the chunk in which it begins."""

    own_receiver: int
    first_receiver: int
    before: int = 0
    after: int = 0
    last_size: int = 0  # at least, and only if that history begins here


@dataclass
class JoinHistories(Router):
    """Makes lists of sorted events. Only what is kept of a history leaves its chunk, and only to join its start."""

    options: GroupOptions
    measures = keeps_order = True
    keeps_rows = False

    def measure(self, chunk: Chunk, sizes: Indices, cut: Cut) -> _Edges | None:
        if not len(chunk):
            return None
        offsets = history_offsets(chunk.table, self.options)
        spans = sorted({(0, int(offsets[1])), (int(offsets[-2]), len(chunk))})
        listed = chunk.table.select(self.options.listed(chunk.table.schema))
        parts = [_Part(end - begin, int(row_bytes(listed.slice(begin, end - begin)).sum())) for begin, end in spans]
        events = Chunk(chunk.table.select([HIGH, LOW, *self.options.order_by[:1]])).take(np.array([0, len(chunk) - 1]))
        return _Edges(events, parts)

    def plan(self, totals: Totals) -> Routing:
        answers = [_Neighbours(index, index) for index in range(len(totals.measures))]
        for history in self._spanning(totals.measures):
            (first, _), before, total = history[0], 0, sum(part.events for _, part in history)
            for index, part in history:
                if before:
                    answers[index] = answers[index]._replace(first_receiver=first, before=before)
                before += part.events
                if before < total:
                    answers[index] = answers[index]._replace(after=total - before)
            answers[first] = answers[first]._replace(last_size=self._least_size([part for _, part in history]))
        return Routing(len(answers), None, answers)

    def route(self, chunk: Chunk, shared: None, answer: Any) -> Iterator[Routed]:
        if answer.last_size > MAX_ROW_BYTES:
            raise too_large(chunk.table, len(chunk) - 1, answer.last_size)
        runs = Runs(np.arange(len(chunk)), history_offsets(chunk.table, self.options), answer.before, answer.after)
        lists, present = make_lists(chunk, runs, self.options)
        # Where each history begins among all events, and where this part of it does.
        parts = chunk.start + runs.offsets[present]
        lists = with_positions(lists, parts - runs.outside()[0][present])
        lists = lists.with_table(lists.table.append_column(_PART, pa.array(parts)))
        yield Routed(lists, np.where(present == 0, answer.first_receiver, answer.own_receiver))

    def assemble(self, chunk: Chunk, receiver: int, shared: None) -> Chunk:
        order = np.argsort(column_of(chunk.table, _PART), kind="stable")
        parts, histories = without_positions(chunk.with_table(chunk.table.drop_columns(_PART)).take(order))
        offsets = run_offsets(np.diff(histories, prepend=-1) != 0)
        firsts, counts = offsets[:-1], np.diff(offsets)
        columns = [combined(parts.table.column(KEY)).take(firsts)]
        for column in parts.table.columns[1:]:
            items, lengths = as_ragged(combined(column))
            columns.append(as_lists(items, sum_runs(lengths, counts), column.type))
        lists = parts.with_rows(pa.Table.from_arrays(columns, schema=parts.table.schema), firsts)
        if parts.truncated is not None:
            lists = replace(lists, truncated=sum_runs(parts.truncated, counts) > 0)
        check_sizes(lists, chunk, order[firsts])
        return finish(lists.with_counts(count_rows(Fate.MERGED, len(parts) - len(lists))))

    def _spanning(self, measures: Sequence[_Edges | None]) -> list[list[tuple[int, _Part]]]:
        """Return the histories that span several chunks, as their parts with the index of the chunk that has each."""
        edges = {index: measure for index, measure in enumerate(measures) if measure}
        if not edges:
            return []
        # Events 2i and 2i + 1 are the first and last of the ith chunk that has any.
        begins = set(history_offsets(concatenate([edge.events.table for edge in edges.values()]), self.options))
        histories: list[list[tuple[int, _Part]]] = []
        for at, (index, (_, (first, *last))) in enumerate(edges.items()):
            if 2 * at in begins:
                histories.append([])
            histories[-1].append((index, first))
            histories += [[(index, part)] for part in last]
        return [history for history in histories if len(history) > 1]

    def _least_size(self, parts: list[_Part]) -> int:
        """Return the bytes of those parts of a history that are kept whole."""
        options, total = self.options, sum(part.events for part in parts)
        ordered = parts if options.keep == "start" else parts[::-1]
        room = 0 if total < options.min_length else options.max_length or total
        throughs = accumulate(part.events for part in ordered)
        return sum(part.size for part, through in zip(ordered, throughs, strict=True) if through <= room)
