"""The minimal standard generator, C++'s `minstd_rand`, read from any draw on."""

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from beam_tensor.kernels.jit import kernel

MODULUS = 2**31 - 1
_MULTIPLIER = 48271


@kernel
def minstd_draws(state: int, starts: NDArray[np.int64], lengths: NDArray[np.int64], out: NDArray[np.int32]) -> None:
    """Write draws `starts[i]` to `starts[i] + lengths[i]` for each i, end to end. `state` is from 1 to MODULUS - 1."""
    modulus = uint64(MODULUS)
    done = 0
    for run in range(starts.size):
        # Skipping k draws multiplies the state by _MULTIPLIER ** k, found by squaring.
        draw, power, skipped = uint64(state), uint64(_MULTIPLIER), starts[run]
        while skipped:
            if skipped & 1:
                draw = draw * power % modulus
            power, skipped = power * power % modulus, skipped >> 1
        for _ in range(lengths[run]):
            draw = draw * uint64(_MULTIPLIER) % modulus
            out[done] = draw
            done += 1
