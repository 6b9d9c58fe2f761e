"""Checks of numeric arguments, shared by the streams and the operators."""

import math
import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

INT64_MAX = 2**63 - 1


def integer(name: str, value: Any, least: int | None = None, most: int | None = None) -> int:
    """Return `value` as a Python integer, refusing bools, floats and anything outside the given bounds."""
    try:
        if isinstance(value, bool | np.bool_):
            raise TypeError
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None
    if least is not None and number < least:
        raise ValueError(f"{name} must be at least {least}, not {number}")
    if most is not None and number > most:
        raise ValueError(f"{name} must be at most {most}, not {number}")
    return number


def integers(name: str, values: ArrayLike) -> NDArray[np.int64]:
    """Return an int64 copy of an array of integers. Nobody else can change a copy once it has been checked."""
    try:
        array = np.asarray(values)
    except ValueError:
        raise ValueError(f"{name} must be an array of integers, not lists of different lengths") from None
    # NumPy gives an empty list the type float64.
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(f"{name} must hold 64-bit or narrower integers, not {array.dtype}")
    if array.size and array.dtype.kind == "u" and int(array.max()) > INT64_MAX:
        raise ValueError(f"{name} holds {array.max()}, and can be at most {INT64_MAX}")
    return array.astype(np.int64, order="C")


def finite(name: str, value: Any) -> float:
    """Return a real number as a Python float, refusing NaN and the infinities."""
    try:
        if isinstance(value, str | bytes | np.complexfloating):
            raise TypeError
        number = float(value)
    except TypeError:
        raise TypeError(f"{name} must be a real number, not {value!r}") from None
    except OverflowError:
        number = math.inf
    if not math.isfinite(number):
        raise ValueError(f"{name} must be finite, not {number}")
    return number


def span(start: Any, count: Any, size: int) -> tuple[int, int]:
    """Check that `count` positions from `start` lie within 0..size-1."""
    start, count = integer("start", start, 0), integer("count", count, 0)
    if start + count > size:
        raise ValueError(f"{count} positions from {start} reach past the end, {size}")
    return start, count
