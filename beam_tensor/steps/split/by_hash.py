"""Choosing each row's split from its key. Users rely on a key keeping its side, so nothing here may ever change."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from beam_tensor.arrow.ragged import Indices
from beam_tensor.chunks.accounting import remove_rows
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.facts import Facts, HashedSide
from beam_tensor.chunks.tally import Fate
from beam_tensor.errors import TensorError
from beam_tensor.steps.stable_hash import stable_hashes
from beam_tensor.steps.step import RowStage


@dataclass
class KeepHashed(RowStage):
    """Keeps the rows of the split `name`."""

    by: tuple[str, ...]
    fractions: Mapping[str, float]
    seed: int
    name: str
    keeps_rows = False
    bounded_growth = True

    def __call__(self, chunk: Chunk, /) -> Chunk:
        sides = sides_of(chunk.table, self.by, self.fractions, self.seed)
        return remove_rows(chunk, sides != list(self.fractions).index(self.name), Fate.IN_OTHER_SPLITS)

    def facts_after(self, facts: Facts, before: Facts) -> Facts:
        earlier = {side for side in before.hashed_sides if (side.by, side.seed) == (self.by, self.seed)}
        for side in sorted(earlier, key=lambda side: side.name):
            if any(side._replace(name=name) not in earlier for name in side.all_names):
                raise TensorError(
                    f"Split: these rows are the split {side.name!r} of an earlier Split by {', '.join(self.by)} with "
                    "the same seed. Its keys would fall the same way again, and the shares would be wrong. "
                    f"Give this one another `seed`, such as {self.seed + 1}."
                )
        names = frozenset(name for name, share in self.fractions.items() if share)
        side = HashedSide(self.by, self.seed, self.name, names)
        return replace(facts, hashed_sides=(before.hashed_sides - earlier) | {side})


def sides_of(table: pa.Table, by: Sequence[str], fractions: Mapping[str, float], seed: int) -> Indices:
    """Return each row's split, as an index into `fractions`. Their order does not matter: they are laid out by name.

    >>> sides_of(pa.table({"user": [1, 2, 3, 4, 1]}), ["user"], {"train": 0.5, "test": 0.5}, seed=0)
    array([1, 1, 0, 1, 1])
    """
    hashes = stable_hashes("Split", table, by, seed, "split")
    by_name = np.argsort(list(fractions))
    ends = np.cumsum(np.array(list(fractions.values()))[by_name])
    return by_name[np.searchsorted(ends / ends[-1], (hashes >> np.uint64(11)) * 2.0**-53, side="right")]
