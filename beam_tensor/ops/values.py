"""The rule for fill and pad values: kept exactly, rounded once to a float type, or refused."""

import math
import numbers
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beam_tensor.ops.dtypes import float_info, is_float, resolve_dtype

Real = Fraction | float  # a float only for zeros, which have a sign, infinities and NaN


def cast_exactly(value: Any, dtype: Any) -> NDArray[Any]:
    """Return a number, or nested lists or an array of numbers, as a new array of `dtype` with the same shape.

    An integer or bool dtype must hold each number exactly. A float dtype gets the nearest value, ties to even, which
    past its range is infinity. A NumPy value that already has the dtype keeps its bits.

    >>> cast_exactly([2**63 - 1, 3.0], "int64")
    array([9223372036854775807,                   3])
    >>> cast_exactly(300, "int8")
    Traceback (most recent call last):
    ValueError: int8 cannot hold 300: it takes whole numbers from -128 to 127
    """
    dtype = resolve_dtype(dtype)
    if isinstance(value, np.ndarray | np.generic) and value.dtype == dtype:
        return np.array(value)
    # As objects, because NumPy would take a list of large integers and floats through float64.
    items = np.array(value, dtype=object)
    return np.array([_cast(item, dtype) for item in items.ravel()], dtype).reshape(items.shape)


def _cast(item: Any, dtype: np.dtype[Any]) -> Any:
    if isinstance(item, np.ndarray | np.generic) and item.ndim == 0 and item.dtype.kind not in "mM":
        item = item.item()
    if isinstance(item, list | tuple | np.ndarray):
        raise ValueError("the value's nested lists differ in length; give a number or a rectangular array")
    if not isinstance(item, numbers.Complex | Decimal) or isinstance(item, np.timedelta64):
        raise TypeError(f"{dtype} cannot hold {item!r}: give a number, not {type(item).__name__}")
    real, imaginary = _exact(item.real), _exact(item.imag)
    if dtype.kind == "c":
        return complex(_nearest(real, dtype), _nearest(imaginary, dtype))
    if imaginary != 0:
        raise ValueError(f"{dtype} cannot hold {item!r}: it has no imaginary part")
    if is_float(dtype):
        nearest = _nearest(real, dtype)
        if math.isinf(nearest) and dtype.name == "float8_e4m3fn":
            raise ValueError(f"{dtype} cannot hold {item!r}: it ends at {float_info(dtype).max} and has no infinity")
        return nearest
    least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if not (least <= real <= most and real == int(real)):
        raise ValueError(f"{dtype} cannot hold {item!r}: it takes whole numbers from {least} to {most}")
    return int(real)


def _exact(number: Any) -> Real:
    try:
        return Fraction(*number.as_integer_ratio()) or float(number)
    except (OverflowError, ValueError):
        return float(number)


def _nearest(number: Real, dtype: np.dtype[Any]) -> float:
    """Round in exact arithmetic. A cast by way of float64, or float32 as for bfloat16, would round twice."""
    if isinstance(number, float):
        return number
    info = float_info(dtype)
    size = abs(number)
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    if size < Fraction(2) ** exponent:
        exponent -= 1
    spacing = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    rounded = round(size / spacing) * spacing
    magnitude = math.inf if rounded > float(info.max) else float(rounded)
    return -magnitude if number < 0 else magnitude
