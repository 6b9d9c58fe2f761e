"""What every framework stream has in common."""

import abc
import copy
import threading
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from beam_tensor.streams.arguments import integer
from beam_tensor.streams.runs import MAX_ELEMENTS, Runs


class Stream(abc.ABC):
    """A framework's source of random numbers. Pass one as `seed` to get the same bits as that framework.

    Successive calls continue a stream as the framework's do, and threads take turns. It pickles with its state.
    """

    #: What job files and manifests call this stream.
    name: ClassVar[str]
    serves_permutations: ClassVar[bool] = True
    #: The longest permutation for which the framework's method is the one here.
    max_permutation: ClassVar[int] = 2**31 - 1
    #: The largest tensor that may be made in separate slices. It is small for a stream that cannot jump ahead.
    max_sliced_elements: ClassVar[int] = MAX_ELEMENTS
    #: Whether shuffling an array of shape (5, 0) uses up random numbers.
    shuffles_empty_rows: ClassVar[bool] = True

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._position = 0

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in self._arguments().items())
        return f"{type(self).__name__}({arguments})" + (f" at position {self._position}" if self._position else "")

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            return copy.deepcopy({name: value for name, value in vars(self).items() if name != "_lock"})

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def copy(self) -> Self:
        """Return a separate stream in this one's current state.

        A stream that asks the system on every call has no state to copy, so its copy is given one seed for good.
        """
        return copy.copy(self)

    def describe(self) -> dict[str, Any]:
        """Return the stream and its state as JSON values, which `from_description` turns back into a stream."""
        with self._lock:
            return {"stream": self.name, **self._arguments()} | ({"position": self._position} if self._position else {})

    def check_uniform(self, low: float, high: float, dtype: np.dtype[Any]) -> None:
        """Raise unless the framework makes uniform values of this range and type."""
        if dtype not in (np.float32, np.float64):
            raise TypeError(f"{type(self).__name__} makes float32 or float64, not {dtype}; or use an integer seed")
        if not np.isfinite(self._bounds(low, high, dtype)).all():
            raise ValueError(f"{type(self).__name__} rounds min and max to float32, which cannot hold {low} to {high}")

    def check_permutation(self, n: int) -> None:
        """Raise unless the framework permutes `n` items."""
        if not self.serves_permutations:
            raise TypeError(f"{type(self).__name__} makes only uniform values; shuffle with another stream or seed")
        if integer("n", n, 0) > self.max_permutation:
            raise ValueError(
                f"{type(self).__name__} permutes at most {self.max_permutation:,} items, not {n:,}; use an integer seed"
            )

    def fill_uniform(self, runs: Runs, low: float, high: float, out: NDArray[Any]) -> None:
        """Make one call for `runs.end` uniform values, and keep those of `runs` in the flat array `out`."""
        self.check_uniform(low, high, out.dtype)
        least, most = self._bounds(low, high, out.dtype)
        # The frameworks round after each of the three steps, and let a width that overflows become infinite.
        with self._lock, np.errstate(all="ignore"):
            done = 0
            for units in self._units(runs, out.dtype):
                units *= most - least
                np.add(units, least, out=out[done : done + units.size])
                done += units.size

    def permutation(self, n: int) -> NDArray[np.int64]:
        """Make one call for a permutation of 0..n-1."""
        self.check_permutation(n)
        order = np.arange(n, dtype=np.int64)
        if n > 1:
            with self._lock:
                self._shuffle(order)
        return order

    def _bounds(self, low: float, high: float, dtype: np.dtype[Any]) -> NDArray[Any]:
        with np.errstate(over="ignore"):
            return np.array([low, high]).astype(dtype)

    @abc.abstractmethod
    def _arguments(self) -> dict[str, Any]:
        """Return the constructor's arguments."""

    def _skip(self, count: int) -> None:
        """Move the position on. A stream that starts afresh on every call has none."""
        raise ValueError(f"{type(self).__name__} starts afresh on every call, so it takes no position")

    @abc.abstractmethod
    def _units(self, runs: Runs, dtype: np.dtype[Any]) -> Iterator[NDArray[Any]]:
        """Yield the values of `runs` in [0, 1), a block at a time, and move on as one call does."""

    def _shuffle(self, order: NDArray[np.int64]) -> None:
        """Shuffle two or more items in place, and move on as one call does. Needed if `serves_permutations`."""
        raise NotImplementedError


def below_one(units: NDArray[Any]) -> NDArray[Any]:
    """Replace each 1 that rounding has made by the float just below it, as libstdc++ does."""
    return np.minimum(units, 1 - np.finfo(units.dtype).epsneg, out=units)
