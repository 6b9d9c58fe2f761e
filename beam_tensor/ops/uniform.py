"""`uniform_random`, whole or in parts."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from beam_tensor.kernels.floats import spread_pairs, spread_words
from beam_tensor.kernels.philox import philox_words
from beam_tensor.ops.outputs import Shape, output_array, resolve_shape
from beam_tensor.ops.rounding import range_in, store_rounded
from beam_tensor.ops.sampler import Sampler
from beam_tensor.streams.arguments import finite
from beam_tensor.streams.runs import Runs
from beam_tensor.streams.seeds import resolve_seed, seed_key
from beam_tensor.streams.stream import Stream

# A value takes about a nanosecond, so in smaller blocks the Python calls between the kernels would show.
_BLOCK = 2**18


def uniform_random(
    shape: Shape,
    min: float = -1.0,
    max: float = 1.0,
    *,
    seed: int | Stream | None = None,
    dtype: Any = "float32",
    out: NDArray[Any] | None = None,
) -> NDArray[Any]:
    """Return a tensor of uniform random values.

    With an integer seed they lie in [min, max), and each depends only on the seed and its row-major position. With a
    stream they are the framework's, in which rounding can reach `max`.

    >>> uniform_random([2, 2], seed=7)
    array([[ 0.57891285,  0.9550708 ],
           [ 0.46953863, -0.74980915]], dtype=float32)
    """
    sampler = UniformSampler(min, max, seed=seed, dtype=dtype)
    out = output_array(out, resolve_shape(shape), sampler.dtype)
    flat = np.asarray(out).reshape(-1)
    if isinstance(seed, Stream):  # the sampler has a copy, and this call must move the caller's own
        seed.fill_uniform(Runs.single(0, flat.size), sampler.min, sampler.max, flat)
    else:
        sampler.take(0, flat.size, flat)
    return out


class UniformSampler(Sampler):
    """Parts of the flat tensor that one call of `uniform_random` would make. A stream is copied, and does not move.

    >>> UniformSampler(seed=7).take(2, 2)
    array([ 0.46953863, -0.74980915], dtype=float32)
    """

    def __init__(
        self, min: float = -1.0, max: float = 1.0, *, seed: int | Stream | None = None, dtype: Any = "float32"
    ) -> None:
        super().__init__(dtype)
        self.min, self.max = finite("min", min), finite("max", max)
        if self.min >= self.max:
            raise ValueError(f"min must be below max, and {min} is not below {max}")
        self.seed = seed.copy() if isinstance(seed, Stream) else resolve_seed(seed)
        if isinstance(self.seed, Stream):
            self.seed.check_uniform(self.min, self.max, self.dtype)
            self.max_elements = self.seed.max_sliced_elements
        else:
            self._range = range_in(self.dtype, self.min, self.max, include_high=False)

    def _fill(self, runs: Runs, out: NDArray[Any]) -> None:
        if isinstance(self.seed, Stream):
            self.seed.copy().fill_uniform(runs, self.min, self.max, out)
            return
        key = seed_key(self.seed, "uniform")
        low, high, least, most = self._range
        # Halved first, because the width of a float64 range can overflow.
        spread = (low / 2 + high / 2, high / 2 - low / 2, least, most)
        for place, block in runs.blocks(_BLOCK):
            words = philox_words(key, 0, 0, *block.times(2 if out.itemsize == 8 else 1)).view(np.int32)
            if out.itemsize == 8:
                spread_pairs(words, *spread, out[place])
            elif out.itemsize == 4:
                spread_words(words, *spread, out[place])
            else:
                wide = np.empty(words.size)
                spread_words(words, *spread, wide)
                store_rounded(wide, out[place])
