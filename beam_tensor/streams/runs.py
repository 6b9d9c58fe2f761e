"""Which elements of a flat tensor are wanted."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beam_tensor.streams.arguments import integer, integers

# Leaves room to count two words for each element in an int64.
MAX_ELEMENTS = 2**61
# Elements made at a time, so that their random words and intermediate values stay in cache.
BLOCK = 2**15


class Runs(NamedTuple):
    """Runs of consecutive positions that are not empty, rise, and do not overlap. Their values lie end to end."""

    starts: NDArray[np.int64]
    lengths: NDArray[np.int64]

    @classmethod
    def single(cls, first: int, count: int) -> Self:
        first, count = integer("first", first, 0, MAX_ELEMENTS), integer("count", count, 0, MAX_ELEMENTS)
        return cls(np.array([first] if count else [], np.int64), np.array([count] if count else [], np.int64))

    @classmethod
    def checked(cls, starts: ArrayLike, lengths: ArrayLike) -> Self:
        """Check the runs and leave out the empty ones. `lengths` may be one number for all."""
        starts, lengths = integers("starts", starts), integers("lengths", lengths)
        if starts.ndim != 1 or lengths.shape not in (starts.shape, ()):
            raise ValueError(f"starts and lengths must be of one length, not shaped {starts.shape} and {lengths.shape}")
        lengths = np.broadcast_to(lengths, starts.shape)
        for name, numbers in ("starts", starts), ("lengths", lengths):
            if ((numbers < 0) | (numbers > MAX_ELEMENTS)).any():
                raise ValueError(f"{name} must lie between 0 and {MAX_ELEMENTS}")
        starts, lengths = starts[lengths > 0], lengths[lengths > 0]
        if (starts[1:] < starts[:-1] + lengths[:-1]).any():
            raise ValueError("runs must be in rising order and must not overlap")
        return cls(starts, lengths)

    @property
    def size(self) -> int:
        return int(self.lengths.sum())

    @property
    def end(self) -> int:
        """The position after the last one wanted."""
        return int(self.starts[-1] + self.lengths[-1]) if self.starts.size else 0

    def times(self, words: int) -> "Runs":
        """Return the same runs counted in words, at `words` to an element."""
        return self if words == 1 else Runs(self.starts * words, self.lengths * words)

    def between(self, low: int, high: int) -> "Runs":
        """Return the parts at positions from `low` up to `high`."""
        near = slice(max(int(self.starts.searchsorted(low)) - 1, 0), self.starts.searchsorted(high))
        starts = np.maximum(self.starts[near], low)
        lengths = np.minimum(self.starts[near] + self.lengths[near], high) - starts
        return Runs(starts[lengths > 0], lengths[lengths > 0])

    def blocks(self, block: int = BLOCK) -> Iterator[tuple[slice, "Runs"]]:
        """Cut into blocks of `block` elements. Yield where the values of each block go, and its runs."""
        size = self.size
        if size <= block:
            yield slice(0, size), self
            return
        places, cuts = self.lengths.cumsum() - self.lengths, np.arange(0, size, block)
        edges = np.union1d(places, cuts)
        run = places.searchsorted(edges, "right") - 1
        starts, lengths = self.starts[run] + (edges - places[run]), np.diff(edges, append=size)
        firsts = edges.searchsorted(cuts).tolist()
        for cut, first, stop in zip(cuts.tolist(), firsts, [*firsts[1:], edges.size], strict=True):
            yield slice(cut, min(cut + block, size)), Runs(starts[first:stop], lengths[first:stop])
