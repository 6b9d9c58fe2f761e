"""A framework's permutation, addressed by position."""

import functools
import json
import threading

import numpy as np
from numpy.typing import NDArray

from beam_tensor.streams.arguments import integer, span
from beam_tensor.streams.descriptions import from_description
from beam_tensor.streams.stream import Stream

# Every process holds the whole order: 4 bytes a row in each direction, and up to 20 while it is being made.
MAX_HELD_ROWS = 2**27

_making = threading.Lock()


class StreamPermutation:
    """The permutation that the stream's next call would give. The stream does not move.

    Any swap can move any row, so the whole order is made on first use, once in each process.
    """

    def __init__(self, n: int, stream: Stream) -> None:
        self.n = integer("n", n, 0)
        stream.check_permutation(self.n)
        if self.n > MAX_HELD_ROWS:
            raise ValueError(
                f"every worker holds the whole of a {type(stream).__name__} permutation, so it takes at most "
                f"{MAX_HELD_ROWS:,} rows, not {self.n:,}; use an integer seed"
            )
        self._description = json.dumps(stream.copy().describe())

    def sources(self, start: int, count: int) -> NDArray[np.int64]:
        """Return the input position of each of `count` output rows from `start`."""
        return self._slice(start, count, inverse=False)

    def destinations(self, start: int, count: int) -> NDArray[np.int64]:
        """Return the output position of each of `count` input rows from `start`."""
        return self._slice(start, count, inverse=True)

    def _slice(self, start: int, count: int, inverse: bool) -> NDArray[np.int64]:
        start, count = span(start, count, self.n)
        with _making:  # or each thread would make its own
            order = _whole_order(self._description, self.n, inverse)
        return order[start : start + count].astype(np.int64)


@functools.lru_cache(maxsize=4)
def _whole_order(description: str, n: int, inverse: bool) -> NDArray[np.int32]:
    sources = from_description(json.loads(description)).permutation(n)
    if not inverse:
        return sources.astype(np.int32)
    destinations = np.empty(n, np.int32)
    destinations[sources] = np.arange(n, dtype=np.int32)
    return destinations
