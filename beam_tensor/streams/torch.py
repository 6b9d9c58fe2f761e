"""PyTorch's `rand` and `randperm` on the CPU."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beam_tensor.kernels.swaps import swap_forward
from beam_tensor.streams.arguments import integer
from beam_tensor.streams.runs import Runs
from beam_tensor.streams.sequential import MAX_DISCARDED, draws_of
from beam_tensor.streams.stream import Stream


class Torch(Stream):
    """A CPU `torch.Generator` after `manual_seed(seed)`. Its uniform values are those of `torch.rand`, on [0, 1).

    >>> from beam_tensor import ops
    >>> ops.randperm(10, seed=Torch(42))
    array([2, 6, 1, 8, 4, 5, 0, 9, 3, 7])
    """

    name = "torch"
    max_permutation = (2**32 - 1) // 20 - 1
    max_sliced_elements = MAX_DISCARDED

    def __init__(self, seed: int) -> None:
        super().__init__()
        self.seed = integer("seed", seed, -(2**63), 2**64 - 1)
        self._engine = _Twister32(self.seed % 2**32)

    def check_uniform(self, low: float, high: float, dtype: np.dtype[Any]) -> None:
        if (low, high) != (0, 1):
            raise ValueError(f"Torch matches torch.rand, so it needs min=0 and max=1, not {low} and {high}")
        super().check_uniform(low, high, dtype)

    def _arguments(self) -> dict[str, Any]:
        return {"seed": self.seed}

    def _skip(self, count: int) -> None:
        self._engine.discard(count)
        self._position += count

    def _units(self, runs: Runs, dtype: np.dtype[Any]) -> Iterator[NDArray[Any]]:
        wanted = runs.times(dtype.itemsize // 4)
        for draws in draws_of(self._engine, wanted):
            if dtype == np.float32:
                yield (draws.astype(np.int32) & (2**24 - 1)).astype(dtype) * 2.0**-24
            else:
                yield (draws[::2] & (2**21 - 1)) * 2.0**-21 + draws[1::2] * 2.0**-53
        self._position += wanted.end

    def _shuffle(self, order: NDArray[np.int64]) -> None:
        swap_forward(self._engine.draw(order.size - 1).astype(np.uint32), order)
        self._position += order.size - 1


class _Twister32:
    """NumPy's Mersenne Twister under its legacy seeding, which is also PyTorch's."""

    def __init__(self, seed: int) -> None:
        self._bits = np.random.MT19937(0)
        self._bits.state = np.random.RandomState(seed).get_state(legacy=False)  # type: ignore[assignment]

    def draw(self, count: int) -> NDArray[np.uint64]:
        return self._bits.random_raw(count)

    def discard(self, count: int) -> None:
        self._bits.random_raw(count, output=False)
