"""Random values addressed by their position in a flat tensor."""

import abc
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beam_tensor.ops.dtypes import resolve_dtype
from beam_tensor.ops.outputs import output_array
from beam_tensor.streams.runs import MAX_ELEMENTS, Runs


class Sampler(abc.ABC):
    """A flat tensor of random values that is never held whole. Any part of it is the same whoever makes it.

    Arguments are checked, and a seed of `None` is drawn, when it is built. It pickles, and threads may share it.
    """

    def __init__(self, dtype: Any) -> None:
        self.dtype = resolve_dtype(dtype)
        if self.dtype.name not in ("float16", "bfloat16", "float32", "float64"):
            raise TypeError(f"random values are float16, bfloat16, float32 or float64, not {self.dtype}")
        self.max_elements = MAX_ELEMENTS

    def check_size(self, elements: int) -> None:
        """Raise if a tensor of this many elements is too large to be made in parts."""
        if elements > self.max_elements:
            mend = "; use an integer seed, which can jump ahead" if self.max_elements < MAX_ELEMENTS else ""
            raise ValueError(
                f"this stream makes at most {self.max_elements:,} elements in parts, not {elements:,}{mend}"
            )

    def take(self, first: int, count: int, out: NDArray[Any] | None = None) -> NDArray[Any]:
        """Return `count` elements from position `first`."""
        return self._take(Runs.single(first, count), out)

    def take_runs(self, starts: ArrayLike, lengths: ArrayLike, out: NDArray[Any] | None = None) -> NDArray[Any]:
        """Return `lengths[i]` elements from each position `starts[i]`, end to end.

        The runs rise and do not overlap. `lengths` may be one number for all.
        """
        return self._take(Runs.checked(starts, lengths), out)

    def _take(self, runs: Runs, out: NDArray[Any] | None) -> NDArray[Any]:
        self.check_size(runs.end)
        out = output_array(out, (runs.size,), self.dtype)
        self._fill(runs, np.asarray(out))
        return out

    @abc.abstractmethod
    def _fill(self, runs: Runs, out: NDArray[Any]) -> None: ...
