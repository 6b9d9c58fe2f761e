"""From random words to floats in a range, and from float64 to the precision of a narrower type."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from beam_tensor.kernels.jit import kernel


@kernel
def spread_words(
    words: NDArray[np.int32], centre: float, radius: float, least: float, most: float, out: NDArray[Any]
) -> None:
    """Spread signed words evenly over `centre` +- `radius` in float64, clip, and round once to the type of `out`."""
    step = radius * 2.0**-31
    origin = centre + step / 2
    for i in range(out.size):
        value = origin + step * words[i]
        value = value if value > least else least
        out[i] = value if value < most else most


@kernel
def spread_pairs(
    words: NDArray[np.int32], centre: float, radius: float, least: float, most: float, out: NDArray[np.float64]
) -> None:
    """Do as `spread_words` with 53 bits to a value: one word, and below it the top 21 bits of the next."""
    for i in range(out.size):
        fraction = ((words[2 * i + 1] >> 11) + 0.5) * 2.0**-21 + 0.5
        value = centre + radius * ((words[2 * i] + fraction) * 2.0**-31)
        value = value if value > least else least
        out[i] = value if value < most else most


@kernel
def round_to_precision(values: NDArray[np.float64], mantissa_bits: int, smallest_normal: float) -> None:
    """Round in place, ties to even, to the values of a type no wider than float32, so that a cast to it is exact.

    A plain cast to bfloat16 goes through float32, and so rounds twice.
    """
    scale = 1.5 * (1 << (52 - mantissa_bits))
    for i in range(values.size):
        value = values[i]
        power = np.int64(np.float64(value).view(np.int64) & 0x7FF0000000000000).view(np.float64)
        # Floats near `large` are spaced as the narrow type is near `value`, so the addition does the rounding.
        large = scale * (power if power > smallest_normal else smallest_normal)
        values[i] = np.copysign((value + large) - large, value)
