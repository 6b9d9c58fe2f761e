"""Splits of an exact size. The keys with the least hashes are held out, so only those hashes need to be gathered."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from beam_tensor.arrow.row_hash import hash_values
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.errors import TensorError
from beam_tensor.kernels.hashing import Words
from beam_tensor.steps.fitting import Combiner, UsesFitted
from beam_tensor.steps.keys import column_of
from beam_tensor.steps.split.sides import with_sides
from beam_tensor.steps.stable_hash import stable_hashes
from beam_tensor.streams.seeds import seed_key

# One worker holds a hash for each key that is held out.
MOST_HELD_OUT = 20_000_000


class LeastHashes(Combiner, UsesFitted[Words]):
    """Side 0 is the rest, and the others follow `sizes`. They are laid out by name, so their order does not matter."""

    bounded_growth = True

    def __init__(self, by: tuple[str, ...], sizes: Mapping[str, int], seed: int) -> None:
        self._by, self._seed, self.needs_positions = by, seed, not by
        by_name = np.argsort(list(sizes))
        self._ends, self._sides = np.cumsum(np.array(list(sizes.values()))[by_name]), np.append(by_name + 1, 0)

    def columns_read(self, schema: pa.Schema | None) -> frozenset[str] | None:
        return frozenset(self._by) or None

    def summarise(self, chunk: Chunk) -> pa.Table:
        return self._least(self._hashes(chunk))

    def merge(self, summaries: list[pa.Table]) -> pa.Table:
        return self._least(column_of(pa.concat_tables(summaries), "hash"))

    def finish(self, summary: pa.Table | None) -> pa.Table:
        """Return the greatest hash of each held-out split."""
        if summary is None or summary.num_rows < self._ends[-1]:
            found, unit = 0 if summary is None else summary.num_rows, "keys" if self._by else "rows"
            raise TensorError(f"Split: `sizes` add up to {self._ends[-1]:,}, but there are only {found:,} {unit}.")
        return summary.take(self._ends - 1)

    def prepare(self, fitted: pa.Table) -> Words:
        return column_of(fitted, "hash")

    def apply(self, chunk: Chunk, greatest: Words | None) -> Chunk:
        hashes = self._hashes(chunk)
        return with_sides(chunk, self._sides[np.searchsorted(hashes if greatest is None else greatest, hashes)])

    def _hashes(self, chunk: Chunk) -> Words:
        if self._by:
            return stable_hashes("Split", chunk.table, self._by, self._seed, "split sizes")
        return hash_values(pa.array(chunk.start + np.arange(len(chunk))), seed_key(self._seed, "split rows"))

    def _least(self, hashes: Words) -> pa.Table:
        ordered, is_new = np.sort(hashes), np.ones(len(hashes), bool)
        is_new[1:] = ordered[1:] != ordered[:-1]
        return pa.table({"hash": ordered[is_new][: self._ends[-1]].copy()})
