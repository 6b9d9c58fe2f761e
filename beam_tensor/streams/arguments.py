"""Checks of integer arguments, shared by the streams and the operators."""

import operator
from typing import Any

import numpy as np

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


def span(start: Any, count: Any, size: int) -> tuple[int, int]:
    """Check that `count` positions from `start` lie within 0..size-1."""
    start, count = integer("start", start, 0), integer("count", count, 0)
    if start + count > size:
        raise ValueError(f"{count} positions from {start} reach past the end, {size}")
    return start, count
