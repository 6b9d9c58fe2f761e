"""Summaries of values: `value` and `count`, and `id` for those that a loaded vocabulary has settled, or else 0."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from beam_tensor.arrow.ragged import combined
from beam_tensor.arrow.value_index import ValueIndex
from beam_tensor.kernels.dictionaries import count_indices
from beam_tensor.steps.vocabulary.values import same_type


def count_values(values: pa.Array) -> pa.Table:
    """
    >>> count_values(pa.array(["b", "a", "b"])).to_pydict()
    {'value': ['b', 'a'], 'id': [0, 0], 'count': [2, 1]}
    """
    counts = np.bincount(ValueIndex(values).firsts)
    firsts = np.flatnonzero(counts != 0)
    return _summary(values.take(firsts), np.zeros(len(firsts), np.int32), counts[firsts])


def count_encoded(dictionary: pa.Array, indices: NDArray[np.integer]) -> pa.Table:
    """A value that the dictionary has twice stays so until `add_counts`.

    >>> count_encoded(pa.array(["a", "b"]), np.array([1, 1, -1])).to_pydict()
    {'value': ['b'], 'id': [0], 'count': [2]}
    """
    counts = np.zeros(len(dictionary), np.int64)
    count_indices(indices, counts)
    if counts.all():
        return _summary(dictionary, np.zeros(len(counts), np.int32), counts)
    firsts = np.flatnonzero(counts != 0)
    return _summary(dictionary.take(firsts), np.zeros(len(firsts), np.int32), counts[firsts])


def add_counts(summaries: Sequence[pa.Table]) -> pa.Table:
    values, ids, counts = map(combined, join(summaries).columns)
    first_of = ValueIndex(values).firsts
    firsts = np.flatnonzero(first_of == np.arange(len(values), dtype=np.int32))
    total_ids, totals = np.zeros(len(values), np.int32), np.zeros(len(values), np.int64)
    np.add.at(totals, first_of, counts.to_numpy())
    settled = np.flatnonzero(ids.to_numpy() != 0)
    total_ids[first_of[settled]] = ids.to_numpy()[settled]
    return _summary(values.take(firsts), total_ids[firsts], totals[firsts])


def join(summaries: Sequence[pa.Table]) -> pa.Table:
    type = same_type(summary.field("value").type for summary in summaries)
    return pa.concat_tables(summary for summary in summaries if summary.field("value").type == type)


def _summary(values: pa.Array, ids: np.ndarray, counts: np.ndarray) -> pa.Table:
    return pa.table({"value": values, "id": ids, "count": counts})
