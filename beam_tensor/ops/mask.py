"""`sequence_mask`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beam_tensor.kernels.ragged import pad_rows
from beam_tensor.ops.dtypes import resolve_dtype
from beam_tensor.streams.arguments import integer, integers


def sequence_mask(length: ArrayLike, maxlen: int = -1, dtype: Any = "int64") -> NDArray[Any]:
    """Add a last axis of size `maxlen` to `length`, in which entry j is 1 if j is below the length and 0 otherwise.

    A negative `maxlen` means the largest length. A smaller one cuts the mask short, and a negative length gives zeros.

    >>> sequence_mask([2, 0, 3])
    array([[1, 1, 0],
           [0, 0, 0],
           [1, 1, 1]])
    """
    lengths, width, dtype = integers("length", length), integer("maxlen", maxlen), resolve_dtype(dtype)
    if width == 0:
        raise ValueError("maxlen must be positive, or -1 for the largest length, not 0")
    if width < 0:
        width = int(lengths.max(initial=0))
    out = np.empty((*lengths.shape, width), dtype)
    ones = lengths.ravel().clip(0, width)
    pad_rows(np.ones(width, dtype), np.zeros_like(ones), ones, np.zeros(width, dtype), out)
    return out
