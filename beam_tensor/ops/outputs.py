"""The shape of a result, and the array that it goes into."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beam_tensor.streams.arguments import integer

Shape = int | Iterable[int]


def resolve_shape(shape: Any) -> tuple[int, ...]:
    """Return one extent, or a list or array of them, as a tuple."""
    extents = shape if np.iterable(shape) and not isinstance(shape, str | bytes) else [shape]
    return tuple(integer("each extent of shape", extent, 0) for extent in extents)


def output_array(out: NDArray[Any] | None, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Return a new array, or the caller's `out` if a kernel can safely fill it."""
    if out is None:
        return np.empty(shape, dtype)
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, not {type(out).__name__}")
    if out.dtype != dtype:
        raise TypeError(f"out must have the result's dtype, {dtype}, not {out.dtype}")
    if out.shape != shape:
        raise ValueError(f"out must have the result's shape, {shape}, not {out.shape}")
    if not (out.flags.writeable and out.flags.c_contiguous and out.flags.aligned):
        raise ValueError("out must be writable, C-contiguous and aligned, as np.empty makes it")
    return out
