"""Quantiles in bounded memory that do not depend on how the values were cut into chunks.

A histogram has a bin for each distinct value, as long as there are at most `MAX_BINS`. Otherwise values share a bin if
they agree in all but their last `shift` bits, for the least `shift` that leaves few enough bins. That is a function of
the set of values, and no part of the set needs a larger one, so histograms merge exactly. A bin keeps its least value.
"""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from beam_tensor.arrow.ragged import Indices, offsets_of
from beam_tensor.steps.ordering import ordered_words

MAX_BINS = 1 << 16

Floats = NDArray[np.float64]


def histogram_of(values: Floats) -> pa.Table:
    """The values may not be NaN."""
    distinct, counts = np.unique(values + 0.0, return_counts=True)
    return _binned(distinct, counts, 0)


def merge_histograms(histograms: Sequence[pa.Table]) -> pa.Table:
    starts, counts, shifts = (column.to_numpy() for column in pa.concat_tables(histograms).columns)
    order = np.argsort(starts, kind="stable")
    return _binned(starts[order], counts[order], int(shifts.max(initial=0)))


def quantile_intervals(histogram: pa.Table, intervals: int) -> tuple[Floats, Indices]:
    """Return the start and the count of each interval. Each cut is at the edge between bins nearest to its share.

    >>> quantile_intervals(histogram_of(np.array([0.0] * 9 + [1.0])), 4)
    (array([-inf,   1.]), array([9, 1]))
    """
    starts, before = histogram.column("start").to_numpy(), offsets_of(histogram.column("count").to_numpy())
    firsts = np.zeros(min(1, len(starts)), np.int64)
    if len(inner := before[1:-1]):
        wanted = np.arange(1, intervals) * (before[-1] / intervals)
        firsts = np.unique(np.append(firsts, 1 + np.searchsorted((inner[:-1] + inner[1:]) / 2, wanted)))
    return np.where(firsts > 0, starts[firsts], -np.inf), np.diff(before[np.append(firsts, len(starts))])


def _binned(starts: Floats, counts: Indices, least_shift: int) -> pa.Table:
    """`starts` are in rising order."""
    words = ordered_words(pa.array(starts, pa.float64()))
    differing = words[1:] ^ words[:-1]

    def has_few_bins(shift: int) -> bool:
        return bool(np.count_nonzero(differing >> np.uint64(shift)) < MAX_BINS)

    shift = bisect_left(range(64), True, least_shift, key=has_few_bins)
    firsts = np.flatnonzero(np.append(True, differing >> np.uint64(shift) != 0)[: len(starts)])
    totals = np.diff(offsets_of(counts)[np.append(firsts, len(starts))])
    return pa.table({"start": starts[firsts], "count": totals, "shift": np.full(len(firsts), shift, np.int8)})
