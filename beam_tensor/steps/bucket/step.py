"""The stages of `Bucket`. A chunk that knows how many rows of each bucket precede it knows its rows' batches."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_tensor.arrow.ragged import Indices
from beam_tensor.arrow.sizes import row_bytes
from beam_tensor.chunks.accounting import drop_rows
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.cutting import ROW_OVERHEAD, Cut, check_uncut
from beam_tensor.chunks.facts import Facts
from beam_tensor.steps.bucket.options import BucketOptions
from beam_tensor.steps.bucket.schedule import Schedule
from beam_tensor.steps.bucket.seating import buckets_of, open_for_bucketing, seat, truncated
from beam_tensor.steps.overflow import SplitLongRows
from beam_tensor.steps.place import with_positions, without_positions
from beam_tensor.steps.seeds import Seed
from beam_tensor.steps.step import Routed, Router, Routing, RowStage, Step, Totals


class BucketStep(BucketOptions, Step):
    name = "Bucket"
    needs_order = True
    seed: Seed

    def stages(self, facts: Facts, chunk_bytes: int) -> Sequence[RowStage | Router]:
        split = SplitLongRows(partial(open_for_bucketing, options=self), self.boundaries[-1])
        return [split, _Batches(self)] if self.overflow == "split" else [_Batches(self)]


class _Shares(NamedTuple):
    schedule: Schedule
    span: int  # batches per receiver
    starts: list[int]  # of each receiver's rows
    seats: int  # the most rows in a batch


class _Batches(Router):
    measures = gives_positions = True

    def __init__(self, options: BucketOptions) -> None:
        self.options, self.adds_rows = options, options.remainder == "pad"
        self.keeps_rows = not (options.drops_rows or self.adds_rows)

    def facts_after(self, facts: Facts, before: Facts) -> Facts:
        options = self.options
        return replace(facts, batched=True, cut=None, boundaries=options.boundaries, max_cells=options.max_cells)

    def measure(self, chunk: Chunk, sizes: Indices, cut: Cut) -> tuple[Indices, np.ndarray]:
        buckets, count = buckets_of(chunk.table, self.options), len(self.options.boundaries)
        if self.options.overflow == "truncate":
            sizes = row_bytes(truncated(chunk, self.options).table)
        return np.bincount(buckets, minlength=count)[:count], np.bincount(buckets, sizes, count)[:count]

    def plan(self, totals: Totals) -> Routing:
        options, (counts, sizes) = self.options, map(np.array, zip(*totals.measures, strict=True))
        rows, sizes = counts.sum(axis=0), sizes.sum(axis=0)
        largest = np.minimum(options.sizes, rows)
        check_uncut(((options.sizes if self.adds_rows else largest) * (sizes / np.maximum(1, rows))).max())
        schedule = Schedule(rows, options.sizes, options.remainder, options.seed.value)
        span = totals.cut.even_span(schedule.batches, (sizes + rows * ROW_OVERHEAD).sum() / max(1, schedule.batches))
        firsts = range(0, max(1, schedule.batches), span)
        *starts, total = np.cumsum([0, *(schedule.batch_rows(first, span)[1].sum() for first in firsts)]).tolist()
        shares = _Shares(schedule, span, starts, max(1, int(largest.max())))
        return Routing(len(starts), shares, list(counts.cumsum(axis=0) - counts), total, sizes.sum() / max(1, total))

    def route(self, chunk: Chunk, shares: _Shares, rows_before: Indices) -> Iterator[Routed]:
        options, buckets = self.options, buckets_of(chunk.table, self.options)
        batches, places = shares.schedule.seats(buckets, rows_before)
        seated = batches >= 0

        def reasons(_: Chunk) -> pa.Array:
            long = f"{' or '.join(options.columns[: None if options.measure == 'max' else 1])} is longer than"
            is_long = pa.array(buckets[~seated] == len(options.boundaries))
            return pc.if_else(
                is_long, f"{long} {options.boundaries[-1]}", "too few rows for a last batch of its bucket"
            )

        receivers, batches = np.divmod(batches[seated], shares.span)
        kept = truncated(drop_rows(chunk, ~seated, reasons), options)
        yield Routed(with_positions(kept, batches * shares.seats + places[seated]), receivers)

    def assemble(self, chunk: Chunk, receiver: int, shares: _Shares) -> Chunk:
        chunk, seats = without_positions(replace(chunk, offset=shares.starts[receiver]))
        real, rows = shares.schedule.batch_rows(receiver * shares.span, shares.span)
        return seat(chunk, seats // shares.seats, seats % shares.seats, real, rows, self.options)
