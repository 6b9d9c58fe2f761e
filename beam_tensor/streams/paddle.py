"""Paddle's `uniform_random` and `randperm`, as its Linux x86-64 CPU builds make them."""

import secrets
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from beam_tensor.kernels.minstd import MODULUS, minstd_draws
from beam_tensor.streams.arguments import integer
from beam_tensor.streams.runs import Runs
from beam_tensor.streams.sequential import MAX_DISCARDED, draws_of
from beam_tensor.streams.stream import Stream, below_one
from beam_tensor.streams.twister64 import Twister64

_INT32_MIN, _INT32_MAX = -(2**31), 2**31 - 1


class _PaddleStream(Stream):
    seed: int

    def _bounds(self, low: float, high: float, dtype: np.dtype[Any]) -> NDArray[Any]:
        # The attributes are float32, whatever the output is.
        return super()._bounds(low, high, np.dtype(np.float32)).astype(dtype)


class _AttributeSeeded(_PaddleStream):
    """A stream that an op seeds afresh on every call from its 32-bit `seed` attribute, or from the system for 0."""

    def copy(self) -> Self:
        pinned = super().copy()
        pinned.seed = self._call_seed()
        return pinned

    def _call_seed(self) -> int:
        return self.seed or 1 + secrets.randbelow(_INT32_MAX)


class PaddleMinstd(_AttributeSeeded):
    """Paddle's 2016 `uniform_random`, last seen in 1.8. Every call starts afresh; a seed of 0 asks the system.

    >>> from beam_tensor import ops
    >>> ops.uniform_random(3, seed=PaddleMinstd(42))
    array([-0.99811184,  0.1427257 , -0.48638117], dtype=float32)
    """

    name = "paddle_minstd"
    serves_permutations = False
    max_permutation = 0

    def __init__(self, seed: int) -> None:
        super().__init__()
        self.seed = integer("seed", seed, _INT32_MIN, _INT32_MAX)

    def check_uniform(self, low: float, high: float, dtype: np.dtype[Any]) -> None:
        super().check_uniform(low, high, dtype)
        least, most = self._bounds(low, high, dtype)
        if least >= most:
            raise ValueError(f"PaddleMinstd needs min below max once both are float32, and {low} and {high} are not")

    def _arguments(self) -> dict[str, Any]:
        return {"seed": self.seed}

    def _units(self, runs: Runs, dtype: np.dtype[Any]) -> Iterator[NDArray[Any]]:
        state = self._call_seed() % 2**32 % MODULUS or 1
        for _, block in runs.blocks():
            wanted = block.times(dtype.itemsize // 4)
            draws = np.empty(wanted.size, np.int32)
            minstd_draws(state, *wanted, draws)
            draws -= 1
            # libstdc++ counts the possible draws in the output type, where float32 rounds them up to 2**31.
            choices = dtype.type(MODULUS - 1)
            if dtype == np.float32:
                yield below_one(draws.astype(dtype) / choices)
            else:
                yield (draws[1::2] * choices + draws[::2]) / (choices * choices)


class PaddleOp(_AttributeSeeded):
    """An op with its own `seed` attribute. Every call starts afresh; a seed of 0 asks the system.

    `release` is "3.3" or "2.6". Their uniform values agree, and their permutations of more than a few thousand do not.

    >>> from beam_tensor import ops
    >>> ops.randperm(10, seed=PaddleOp(42))
    array([6, 9, 1, 4, 5, 3, 0, 7, 8, 2])
    """

    name = "paddle_op"
    max_sliced_elements = MAX_DISCARDED

    def __init__(self, seed: int, release: str = "3.3") -> None:
        super().__init__()
        self.release = _checked_release(release)
        if release == "2.6":  # which wraps a seed that 3.3 refuses
            seed = (integer("seed", seed) - _INT32_MIN) % 2**32 + _INT32_MIN
        self.seed = integer("seed", seed, _INT32_MIN, _INT32_MAX)

    def _arguments(self) -> dict[str, Any]:
        return {"seed": self.seed, "release": self.release}

    def _units(self, runs: Runs, dtype: np.dtype[Any]) -> Iterator[NDArray[Any]]:
        return _twister_units(Twister64.from_value(self._call_seed() % 2**64), runs, dtype)

    def _shuffle(self, order: NDArray[np.int64]) -> None:
        # Unlike uniform, randperm widens a negative seed without its sign.
        Twister64.from_value(self._call_seed() % 2**32).shuffle(order, divide=self.release == "2.6")


class Paddle(_PaddleStream):
    """The generator that all ops share after `paddle.seed(seed)`. `release` is as for `PaddleOp`.

    >>> from beam_tensor import ops
    >>> ops.randperm(10, seed=Paddle(42))
    array([0, 8, 5, 4, 1, 2, 6, 7, 9, 3])
    """

    name = "paddle"
    max_sliced_elements = MAX_DISCARDED

    def __init__(self, seed: int, release: str = "3.3") -> None:
        super().__init__()
        self.release = _checked_release(release)
        self.seed = integer("seed", seed, 0, 2**64 - 1)
        self._engine = Twister64.from_sequence(self.seed)

    def _arguments(self) -> dict[str, Any]:
        return {"seed": self.seed, "release": self.release}

    def _skip(self, count: int) -> None:
        self._engine.discard(count)
        self._position = self._engine.drawn

    def _units(self, runs: Runs, dtype: np.dtype[Any]) -> Iterator[NDArray[Any]]:
        yield from _twister_units(self._engine, runs, dtype)
        self._position = self._engine.drawn

    def _shuffle(self, order: NDArray[np.int64]) -> None:
        self._engine.shuffle(order, divide=self.release == "2.6")
        self._position = self._engine.drawn


def _checked_release(release: str) -> str:
    if release not in ("2.6", "3.3"):
        raise ValueError(f"release must be the text '2.6' or '3.3', not {release!r}")
    return release


def _twister_units(engine: Twister64, runs: Runs, dtype: np.dtype[Any]) -> Iterator[NDArray[Any]]:
    for draws in draws_of(engine, runs):
        yield below_one(draws.astype(dtype) * 2.0**-64)
