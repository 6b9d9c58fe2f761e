"""Normal and truncated normal values, in parts."""

import bisect
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beam_tensor.kernels.floats import spread_pairs
from beam_tensor.kernels.normal import normal_quantiles
from beam_tensor.kernels.philox import philox_words
from beam_tensor.ops.rounding import check_fits, range_in, store_rounded
from beam_tensor.ops.sampler import Sampler
from beam_tensor.streams.arguments import finite
from beam_tensor.streams.runs import Runs
from beam_tensor.streams.seeds import resolve_seed, seed_key
from beam_tensor.streams.stream import Stream

# The largest float64 share of the mass on one side of the mean, and a bound on its quantile.
_WIDEST_SHARE = 0.5 - 2.0**-54
_WIDEST_Z = 8.3


class NormalSampler(Sampler):
    """Parts of a flat tensor of normal values. With `truncate`, all lie within that many `std` of the mean.

    Each value is the quantile of one uniform draw, in float64, rounded once to `dtype`. Truncation narrows the uniform
    draw, so nothing is rejected and every position uses the same two words.

    >>> NormalSampler(std=0.02, truncate=2, seed=7).take(0, 3)
    array([ 0.0205337 ,  0.01126442, -0.01508025], dtype=float32)
    """

    def __init__(
        self,
        mean: float = 0.0,
        std: float = 1.0,
        truncate: float | None = None,
        *,
        seed: int | None = None,
        dtype: Any = "float32",
    ) -> None:
        super().__init__(dtype)
        if isinstance(seed, Stream):
            raise TypeError(f"normal values take an integer seed; those of {type(seed).__name__} are not reproduced")
        self.seed = resolve_seed(seed)
        self.mean, self.std = finite("mean", mean), finite("std", std)
        self.truncate = None if truncate is None else finite("truncate", truncate)
        if self.std <= 0:
            raise ValueError(f"std must be above 0, not {std}; for a constant, use a fill")
        if self.truncate is not None and self.truncate <= 0:
            raise ValueError(f"truncate must be above 0 standard deviations, or None, not {truncate}")
        reach = self.std * min(self.truncate or _WIDEST_Z, _WIDEST_Z)
        low, high = self.mean - reach, self.mean + reach
        if self.truncate is None:
            check_fits(self.dtype, low, high)
            self._shares = (-_WIDEST_SHARE, _WIDEST_SHARE)
        else:
            self._range = range_in(self.dtype, low, high, include_high=True)
            self._shares = (self._share_up_to(self._range.low), self._share_up_to(self._range.high))

    def _share_up_to(self, value: float) -> float:
        """Return the signed mass between the mean and `value`, by bisection, since `math.erf` varies by platform."""
        z = (value - self.mean) / self.std

        # Positive floats are in the order of their bits.
        def quantile(bits: int) -> float:
            return float(normal_quantiles(np.array([bits], np.int64).view(np.float64))[0])

        bits = bisect.bisect_left(range(np.float64(_WIDEST_SHARE).view(np.int64)), abs(z), key=quantile)
        return math.copysign(np.int64(bits).view(np.float64), z)

    def _fill(self, runs: Runs, out: NDArray[Any]) -> None:
        key = seed_key(self.seed, "normal")
        low, high = self._shares
        for place, block in runs.blocks():
            words = philox_words(key, 0, 0, *block.times(2)).view(np.int32)
            shares = np.empty(words.size // 2)
            spread_pairs(words, (low + high) / 2, (high - low) / 2, low, high, shares)
            values = normal_quantiles(shares)
            values *= self.std
            values += self.mean
            if self.truncate is not None:  # the last bit of a quantile can cross the bound
                values.clip(self._range.least, self._range.most, out=values)
            store_rounded(values, out[place])
