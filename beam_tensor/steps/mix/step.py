"""The router that resamples and shuffles in one move.

A stratum is a source's rows or, for a mix of items, those of about one length. Taking the same fraction of each
stratum meets a quota of items closely, and needs only counts of the rows. Each copy that is taken has a slot, stratum
after stratum, and one permutation of the slots gives the positions.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from beam_tensor.arguments import check_count, check_name, require_columns
from beam_tensor.arrow.limits import format_bytes
from beam_tensor.arrow.ragged import Indices, offsets_of
from beam_tensor.arrow.sizes import row_bytes
from beam_tensor.chunks.accounting import drop_rows, items_of, repeat_rows
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.cutting import ROW_OVERHEAD, Cut
from beam_tensor.chunks.facts import Facts
from beam_tensor.chunks.items import items_by_row
from beam_tensor.chunks.tally import Count, Fate, Tally, count_items, count_rows
from beam_tensor.errors import TensorError
from beam_tensor.steps.mix.quotas import apportion, largest_total, spread
from beam_tensor.steps.mix.sources import FILLER, check_weights, sources_of
from beam_tensor.steps.place import place, with_positions
from beam_tensor.steps.seeds import Seed
from beam_tensor.steps.step import Routed, Router, Routing, Step, Totals
from beam_tensor.streams.permutation import Permutation
from beam_tensor.streams.seeds import derive_seed, seed_key

# Lengths share a stratum if their first five bits agree. This decides what a seed gives, so it may not change.
_LEADING = 1 << 5
_STRATA_PER_SOURCE = 64 * _LEADING
# Repeats that pass both of these are taken for a slip in `total`. One worker would have to make them all.
_MOST_PASSES, _MOST_REPEATED_BYTES = 1000, 4 << 30


class _Strata(NamedTuple):
    """The strata that have rows, in ascending order, and what each holds."""

    ids: Indices
    rows: Indices
    amounts: Indices  # in the unit of the mix
    sizes: Indices


class _Plan(NamedTuple):
    ids: Indices
    rows: Indices
    slots: Indices  # the offsets of each stratum's copies
    span: int  # the positions that each receiver fills
    chunk_bytes: int


class MixStep(Step, Router):
    name = "Mix"
    seed: Seed
    drops_rows = measures = gives_positions = True
    keeps_rows = False

    def __init__(
        self,
        by: str,
        weights: Mapping[Any, float],
        column: str | None = None,
        total: int | None = None,
        seed: int | None = None,
    ) -> None:
        self.by = check_name("Mix: by", by)
        self.shares = check_weights(weights)
        self._column = None if column is None else check_name("Mix: column", column)
        total = int(total) if isinstance(total, float) and total.is_integer() else total  # as 2e9 is
        self._total = None if total is None else check_count("Mix: total", total)
        self.seed = Seed("Mix", seed)
        self.adds_rows = self.copies_rows = total is not None
        self.label = f"{by}, seed={self.seed}"

    def check_sources(self, names: Sequence[str]) -> None:
        """Compare the weights with sources whose names are known before the job starts."""
        if {*names} - {*self.shares} or any(share and name not in names for name, share in self.shares.items()):
            raise TensorError(f"Mix: the inputs are {names}, but the weights are for {[*self.shares]}. Give each one.")

    def check_for_each_split(self) -> None:
        if self.copies_rows:
            raise TensorError(
                "Mix would repeat rows in every split, the held-out ones too. Apply it to the training split alone; "
                "in a job file, that is under `branches`."
            )

    def facts_after(self, facts: Facts, before: Facts) -> Facts:
        if self._total is None or self._column is not None:
            return facts
        if before.row_limit:
            self._check_repeats("the input", self._total / before.row_limit, before.row_limit * ROW_OVERHEAD)
        return replace(facts, rows=self._total, size=before.size and self._total * before.row_bytes)

    def measure(self, chunk: Chunk, sizes: Indices, cut: Cut) -> _Strata:
        ids, amounts = self._strata_of(chunk)
        is_real = ids >= 0
        return _add_up(_Strata(ids[is_real], np.ones_like(ids[is_real]), amounts[is_real], sizes[is_real]))

    def plan(self, totals: Totals) -> Routing:
        strata = _add_up(_Strata(*map(np.concatenate, zip(*totals.measures, strict=True))))
        taken = self._take(strata) if totals.rows else strata.rows
        rows = int(taken.sum())
        mean_bytes = math.fsum(taken * (strata.sizes / strata.rows)) / max(1, rows)
        span = totals.cut.even_span(rows, mean_bytes)

        seen, answers = np.zeros_like(strata.rows), []
        for measure in totals.measures:
            at = np.searchsorted(strata.ids, measure.ids)
            answers.append(seen[at])
            seen[at] += measure.rows
        plan = _Plan(strata.ids, strata.rows, offsets_of(taken), span, totals.cut.chunk_bytes)
        return Routing(max(1, -(-rows // span)), plan, answers, rows, mean_bytes)

    def route(self, chunk: Chunk, plan: _Plan, rows_before: Indices) -> Iterator[Routed]:
        if chunk.numbering.id and not chunk.numbering.rows:  # only here does an empty input differ from a probe
            self._require_sources([0] * len(self.shares))
        ids, amounts = self._strata_of(chunk)
        times, slots, strides = self._copies(ids, plan, rows_before)
        chunk = chunk.with_counts(self._count_sources(ids // _STRATA_PER_SOURCE, amounts, times))
        chunk, kept = drop_rows(chunk, times == 0, self._reasons), np.flatnonzero(times)
        order = Permutation(int(plan.slots[-1]), derive_seed(self.seed.value, "mix"))
        for part, rows, copies in _repeat_in_parts(chunk, times[kept], plan.chunk_bytes):
            positions = order.destinations_of(slots[kept[rows]] + copies * strides[kept[rows]])
            yield Routed(with_positions(part, positions), positions // plan.span)

    def assemble(self, chunk: Chunk, receiver: int, plan: _Plan) -> Chunk:
        return place(chunk, receiver * plan.span, min((receiver + 1) * plan.span, int(plan.slots[-1])))

    def _strata_of(self, chunk: Chunk) -> tuple[Indices, Indices]:
        """Return each row's stratum, which is negative for a filler row, and its amount in the unit of the mix."""
        sources = sources_of(chunk.table, self.by, list(self.shares))
        amounts = np.ones_like(sources) if self._column is None else _items(chunk, self._column)
        mantissas, exponents = np.frexp(amounts)
        return sources * _STRATA_PER_SOURCE + exponents * _LEADING + (mantissas * _LEADING).astype(np.int64), amounts

    def _take(self, strata: _Strata) -> Indices:
        """Return the rows to take of each stratum, repeats included."""
        edges = np.searchsorted(strata.ids, np.arange(len(self.shares) + 1) * _STRATA_PER_SOURCE)
        sizes, shares = np.diff(offsets_of(strata.amounts)[edges]).tolist(), list(self.shares.values())
        self._require_sources(sizes)
        total = self._total or largest_total(shares, sizes)
        quotas: Sequence[int | Fraction] = [share * total for share in shares]
        if self._column is None:
            quotas = apportion(shares, math.floor(total))
        held = np.diff(offsets_of(strata.sizes + strata.rows * ROW_OVERHEAD)[edges]).tolist()
        for name, quota, size, its_bytes in zip(self.shares, quotas, sizes, held, strict=True):
            self._check_repeats(repr(name), float(quota / (size or 1)), its_bytes)
        taken = []
        for name, quota, size, rows in zip(self.shares, quotas, sizes, np.split(strata.rows, edges[1:-1]), strict=True):
            offset = Fraction(seed_key(self.seed.value, f"mix offset {name}"), 2**64)
            taken += spread(Fraction(quota, size or 1), rows.tolist(), offset)
        return np.array(taken, np.int64)

    def _check_repeats(self, source: str, passes: float, size: int) -> None:
        if passes > _MOST_PASSES and passes * size > _MOST_REPEATED_BYTES:
            unit = "rows" if self._column is None else f"the items of {self._column!r}"
            raise TensorError(
                f"Mix: {source} would be repeated {passes:,.0f} times, to at least {format_bytes(passes * size)}. "
                f"Lower `total`, which counts {unit}, or train for more epochs instead."
            )

    def _require_sources(self, sizes: Sequence[int]) -> None:
        for (name, share), size in zip(self.shares.items(), sizes, strict=True):
            if share and not size:
                lack = "no row" if self._column is None else f"no row with items in {self._column!r}"
                raise TensorError(f"Mix: {name!r} has a weight, but {lack} has it in {self.by!r}. Remove that weight.")

    def _copies(self, ids: Indices, plan: _Plan, rows_before: Indices) -> tuple[Indices, Indices, Indices]:
        """Return how often each row is taken, the slot of its first copy, and the distance to the next."""
        times, slots, strides = np.zeros((3, len(ids)), np.int64)
        order, names = np.argsort(ids, kind="stable")[np.count_nonzero(ids < 0) :], list(self.shares)
        present, firsts = np.unique(ids[order], return_index=True)
        for id, rows, before in zip(present.tolist(), np.split(order, firsts)[1:], rows_before.tolist(), strict=True):
            at, (source, lengths) = np.searchsorted(plan.ids, id), divmod(id, _STRATA_PER_SOURCE)
            size, seed = int(plan.rows[at]), derive_seed(self.seed.value, f"mix {lengths} {names[source]}")
            ranks = Permutation(size, seed).destinations(before, len(rows))
            passes, sample = divmod(plan.slots[at + 1] - plan.slots[at], size)
            times[rows], slots[rows], strides[rows] = passes + (ranks < sample), plan.slots[at] + ranks, size
        return times, slots, strides

    def _count_sources(self, sources: Indices, amounts: Indices, times: Indices) -> Tally:
        tally: Tally = Counter()
        for column in {None, self._column}:
            amount = np.ones_like(times) if column is None else amounts
            for fate, numbers in ((Fate.OFFERED, amount), (Fate.TAKEN, amount * times)):
                sums = np.bincount(sources - FILLER, numbers, len(self.shares) + 1)[1:]
                tally.update({Count(fate, column, source=s): int(n) for s, n in zip(self.shares, sums, strict=True)})
        return +tally

    def _reasons(self, dropped: Chunk) -> pa.Array:
        reasons = ["Mix: a filler row", *(f"Mix: not in the sample of {name!r}" for name in self.shares)]
        return pa.array(reasons).take(sources_of(dropped.table, self.by, list(self.shares)) - FILLER)


def _items(chunk: Chunk, column: str) -> Indices:
    require_columns("Mix", [column], chunk.table.schema.names)
    type = chunk.table.field(column).type
    if pa.types.is_null(type):
        return np.zeros(len(chunk), np.int64)
    if (items := items_by_row(chunk.table, column, chunk.lengths)) is None:
        raise TensorError(
            f"Mix: the items of column {column!r}, which is {type}, cannot be counted. "
            "Name a ragged column, after Tokenize for text, or leave `column` out to mix by rows."
        )
    return items


def _add_up(entries: _Strata) -> _Strata:
    ids, index = np.unique(entries.ids, return_inverse=True)
    sums = np.zeros((3, len(ids)), np.int64)
    for total, numbers in zip(sums, entries[1:], strict=True):
        np.add.at(total, index, numbers)
    return _Strata(ids, *sums)


def _repeat_in_parts(chunk: Chunk, times: Indices, most_bytes: int) -> Iterator[tuple[Chunk, Indices, Indices]]:
    """Yield each row `times` over, a few passes at a time. With each part come its rows' indices and copy numbers."""
    sizes, rows, done = row_bytes(chunk.table) + ROW_OVERHEAD, np.arange(len(chunk)), 0
    while len(rows) or not done:
        passes = max(1, most_bytes // max(1, int(sizes[rows].sum())))
        now = np.minimum(times[rows] - done, passes)
        repeated = np.repeat(rows, now)
        if done:
            part = replace(chunk.take(repeated), tally=Counter(), dropped=())
            part = part.with_counts(count_rows(Fate.ADDED, len(part)) + count_items(Fate.REPEATED, items_of(part)))
        else:
            part = repeat_rows(chunk, now) if len(repeated) > len(rows) else chunk
        yield part, repeated, done + np.arange(len(repeated)) - np.repeat(offsets_of(now)[:-1], now)
        done += passes
        rows = rows[times[rows] > done]
