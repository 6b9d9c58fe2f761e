"""Rounding float64 draws once, so that they neither leave a range nor pile up at its ends."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beam_tensor.kernels.floats import round_to_precision
from beam_tensor.ops.dtypes import float_info
from beam_tensor.ops.values import cast_exactly


class Range(NamedTuple):
    """The `least` and `most` values of a dtype in a range, and the part of the range that rounds to them or between.

    Draws come from that part, `low` to `high`. Clipping draws from the whole range would favour the end values.
    """

    low: float
    high: float
    least: float
    most: float


def check_fits(dtype: np.dtype[Any], low: float, high: float) -> None:
    """Raise if values from `low` to `high` could overflow a float dtype."""
    largest = float(float_info(dtype).max)
    if low < -largest or high > largest:
        raise ValueError(f"{dtype} ends at {largest:g}, short of the range {low:g} to {high:g}; use a wider dtype")


def range_in(dtype: np.dtype[Any], low: float, high: float, include_high: bool) -> Range:
    """Fit the range from `low` to `high` to a float dtype."""
    check_fits(dtype, low, high)

    def beside(value: float, direction: float) -> float:
        with np.errstate(over="ignore", under="ignore"):
            return float(np.nextafter(dtype.type(value), dtype.type(direction * np.inf)))

    least, most = (float(cast_exactly(bound, dtype)) for bound in (low, high))
    if least < low:
        least = beside(least, +1)
    if most > high or (most == high and not include_high):
        most = beside(most, -1)
    if least > most:
        raise ValueError(f"{dtype} has no value from {low!r} to {high!r}; widen the range or the dtype")
    below, above = least - (least - beside(least, -1)) / 2, most + (beside(most, +1) - most) / 2
    return Range(max(low, below), min(high, above), least, most)


def store_rounded(values: NDArray[np.float64], out: NDArray[Any]) -> None:
    """Round each of `values` once into `out`. This may change `values`."""
    if out.itemsize < 4:
        info = float_info(out.dtype)
        round_to_precision(values, info.nmant, float(info.smallest_normal))
    out[:] = values
