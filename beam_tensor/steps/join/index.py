"""Finding each row's match among the rows of the other table that are in memory."""

import numpy as np
import pyarrow as pa

from beam_tensor.arrow.ragged import Indices, from_bytes, offsets_of
from beam_tensor.arrow.value_index import ValueIndex
from beam_tensor.errors import TensorError
from beam_tensor.kernels.ordering import sort_rows
from beam_tensor.kernels.search import last_at_or_before
from beam_tensor.steps.join.keys import Keys
from beam_tensor.steps.join.options import JoinOptions
from beam_tensor.steps.keys import hash_keys


class JoinIndex:
    """An index of keys that are all whole. It refuses one that repeats, unless the join only asks if there is any."""

    def __init__(self, other: Keys, options: JoinOptions) -> None:
        self._times, self._tolerance = other.times, options.tolerance
        self._index = ValueIndex(_as_one_column(other))
        firsts, rows = self._index.firsts.astype(np.int64), np.arange(len(other.is_whole))
        if other.times is None:
            self.repeats = np.flatnonzero(firsts != rows)
        else:
            # The rows of each key form a run in the order of time, which goes by the number of the key's first row.
            words = other.time_words()
            self._order = sort_rows(firsts, words, rows.view(np.uint64))
            self._words, self._offsets = words[self._order], offsets_of(np.bincount(firsts))
            self.repeats = self._order[1:][(np.diff(firsts[self._order]) == 0) & (np.diff(self._words) == 0)]
        if options.adds_columns and len(self.repeats):
            more = "" if options.asof else " If its rows are versions in time, set `asof`."
            raise TensorError(
                f"Join: `other` has several rows with {other.describe(self.repeats[0], options)}, so a row would have "
                f"several matches. Keep one of them with Dedup, or add a column to `on`.{more}"
            )

    def find(self, keys: Keys) -> Indices:
        """Return the row that each of the keys matches, or -1."""
        firsts = self._index.find(_as_one_column(keys))
        firsts[~keys.is_whole] = -1
        if keys.times is None:
            return firsts.astype(np.int64)
        found = last_at_or_before(self._words, self._offsets, firsts, keys.time_words())
        matched = np.flatnonzero(found >= 0)
        found[matched] = self._order[found[matched]]
        if self._tolerance is not None and self._times is not None:
            # With each match's time just before its row's, every second gap is the age of a match.
            both = pa.concat_arrays([self._times.take(found[matched]), keys.times.take(matched)])
            in_turn = both.take(np.arange(len(both)).reshape(2, -1).T.ravel())
            found[matched[self._tolerance.is_exceeded(in_turn)[::2]]] = -1
        return found


def _as_one_column(keys: Keys) -> pa.Array:
    if len(keys.on) == 1:
        return keys.on[0]
    return from_bytes(np.column_stack(list(hash_keys(keys.on).values())), pa.binary(16))
