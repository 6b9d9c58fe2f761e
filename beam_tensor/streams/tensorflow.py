"""TensorFlow's `RandomUniform` and `RandomShuffle` on the CPU."""

import secrets
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from beam_tensor.kernels.philox import philox_words
from beam_tensor.kernels.swaps import swap_forward
from beam_tensor.streams.arguments import INT64_MAX, integer
from beam_tensor.streams.runs import Runs
from beam_tensor.streams.seeds import resolve_seed
from beam_tensor.streams.stream import Stream

_SEED_MODULUS = 2**31 - 1
_DEFAULT_GLOBAL_SEED = 87654321
# The kernel reserves far more of the counter than it uses.
_BLOCKS_PER_UNIFORM = 256


class TensorFlow(Stream):
    """One TensorFlow kernel, with the raw ops' `seed` and `seed2`. If both are 0, they are drawn from the system.

    >>> from beam_tensor import ops
    >>> ops.randperm(5, seed=TensorFlow(1, 2))
    array([4, 0, 2, 1, 3])
    """

    name = "tensorflow"
    shuffles_empty_rows = False

    def __init__(self, seed: int, seed2: int) -> None:
        super().__init__()
        self.seed = integer("seed", seed, -INT64_MAX - 1, INT64_MAX)
        self.seed2 = integer("seed2", seed2, -INT64_MAX - 1, INT64_MAX)
        if self.seed == self.seed2 == 0:
            self.seed, self.seed2 = resolve_seed(None), 1 + secrets.randbelow(_SEED_MODULUS)

    @classmethod
    def from_seeds(cls, global_seed: int | None, op_seed: int) -> Self:
        """Return the kernel that `tf.random.set_seed(global_seed)` and an op's `seed=op_seed` select.

        >>> TensorFlow.from_seeds(None, 7)
        TensorFlow(seed=87654321, seed2=7)
        """
        if op_seed is None:
            raise TypeError("op_seed is required: the one that TensorFlow picks depends on the ops that came before")
        seed = _DEFAULT_GLOBAL_SEED if global_seed is None else integer("global_seed", global_seed) % _SEED_MODULUS
        seed2 = integer("op_seed", op_seed) % _SEED_MODULUS
        return cls(seed, seed2) if seed or seed2 else cls(0, _SEED_MODULUS)

    def _arguments(self) -> dict[str, Any]:
        return {"seed": self.seed, "seed2": self.seed2}

    def _skip(self, count: int) -> None:
        self._position += count

    def _words(self, runs: Runs) -> NDArray[np.uint32]:
        return philox_words(self.seed % 2**64, self.seed2 % 2**64, self._position, *runs)

    def _units(self, runs: Runs, dtype: np.dtype[Any]) -> Iterator[NDArray[Any]]:
        for _, block in runs.blocks():
            if dtype == np.float32:
                yield (self._words(block).view(np.int32) & (2**23 - 1)).astype(dtype) * 2.0**-23
            else:
                words = self._words(block.times(2))
                yield (words[::2] & (2**20 - 1)) * 2.0**-20 + words[1::2] * 2.0**-52
        self._skip(_BLOCKS_PER_UNIFORM * runs.end)

    def _shuffle(self, order: NDArray[np.int64]) -> None:
        swaps = order.size - 1
        swap_forward(self._words(Runs.single(0, swaps)), order)
        self._skip(-(-swaps // 4))
