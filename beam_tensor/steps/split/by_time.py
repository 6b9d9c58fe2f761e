"""Splits that each begin at a time: one that is given, or the one that gives them their shares of the rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_tensor.chunks.chunk import Chunk
from beam_tensor.errors import TensorError
from beam_tensor.steps.fitting import Combiner, UsesFitted
from beam_tensor.steps.number import Sorting
from beam_tensor.steps.planner import Planner, Rows
from beam_tensor.steps.split.sides import with_sides
from beam_tensor.steps.split.times import Start, is_from, times_of
from beam_tensor.steps.step import RowStage


@dataclass
class SidesAt(RowStage):
    """Side i + 1 begins at `starts[i]`. Those rise."""

    column: str
    starts: Sequence[Start]
    bounded_growth = True

    def __call__(self, chunk: Chunk, /) -> Chunk:
        times = times_of(chunk.table, self.column)
        return _with_sides_from(chunk, [is_from(self.column, times, start) for start in self.starts])


def with_sides_by_shares(planner: Planner, rows: Rows, column: str, fractions: Mapping[str, float]) -> Rows:
    """Sort the times alone, and read off those at which the splits begin."""
    aside, starts = planner.aside("times"), _Starts(column, fractions)
    times = aside.numbered(aside.run(rows, [_OnlyTimes(column), Sorting((column,))]))
    return planner.zip(rows, starts, planner.fit(starts, times, None))


@dataclass
class _OnlyTimes(RowStage):
    column: str
    bounded_growth = True

    def __call__(self, chunk: Chunk, /) -> Chunk:
        return chunk.with_new_rows(pa.table({self.column: times_of(chunk.table, self.column)}))


class _Starts(Combiner, UsesFitted[pa.Table]):
    """Is fitted on sorted times. Its table has the first position and time of each side that begins before the end."""

    bounded_growth = True

    def __init__(self, column: str, fractions: Mapping[str, float]) -> None:
        self._column = column
        *before, total = accumulate(fractions.values(), initial=0.0)
        self._names, self._shares_before = list(fractions), np.array(before) / total

    def summarise(self, chunk: Chunk) -> pa.Table:
        positions = np.rint(self._shares_before * chunk.numbering.rows).astype(np.int64)
        sides = np.flatnonzero((chunk.start <= positions) & (positions < chunk.start + len(chunk)))
        times = chunk.table.column(self._column)
        times = times.take(positions[sides] - chunk.start) if len(sides) else times[:0]
        return pa.table({"side": sides, "position": positions[sides], "time": times})

    def merge(self, summaries: list[pa.Table]) -> pa.Table:
        return pa.concat_tables(summaries)

    def finish(self, summary: pa.Table | None) -> pa.Table:
        if summary is None:
            return pa.table({"time": pa.nulls(0)})
        summary = summary.sort_by("side")
        positions, times = summary["position"].to_pylist(), summary["time"]
        for side, (begin, end) in enumerate(pairwise(positions)):
            if begin < end and times[side] == times[side + 1]:
                raise TensorError(
                    f"Split: so many rows have the same {self._column}, {times[side]}, that {self._names[side]!r} "
                    "would get none. Set `order_by` to a finer time, or name the times with `at`."
                )
        return summary

    def prepare(self, fitted: pa.Table) -> pa.Table:
        return fitted

    def apply(self, chunk: Chunk, fitted: pa.Table | None) -> Chunk:
        times = times_of(chunk.table, self._column)
        starts = fitted["time"][1:] if fitted is not None and len(chunk) else []
        return _with_sides_from(chunk, [pc.greater_equal(times, start) for start in starts])


def _with_sides_from(chunk: Chunk, has_begun: Sequence[pa.BooleanArray]) -> Chunk:
    return with_sides(chunk, sum((np.asarray(each, bool) for each in has_begun), np.zeros(len(chunk), np.int64)))
