"""Numbers and times as unsigned integers that sort as they do."""

import numpy as np
import pyarrow as pa

from beam_tensor.kernels.hashing import Words

_SIGN = np.uint64(1 << 63)


def ordered_words(values: pa.Array) -> Words:
    """What a null or NaN gets means nothing.

    >>> np.argsort(ordered_words(pa.array([0.5, -2.0, -1.0]))).tolist()
    [1, 2, 0]
    """
    if pa.types.is_null(values.type):
        return np.zeros(len(values), np.uint64)
    if pa.types.is_floating(values.type):
        bits = (np.asarray(values, np.float64) + 0.0).view(np.uint64)
        return np.where(bits < _SIGN, bits ^ _SIGN, ~bits)
    if pa.types.is_unsigned_integer(values.type):
        return np.asarray(values.fill_null(0), np.uint64)
    integers = values.view(pa.from_numpy_dtype(f"i{values.type.byte_width}")).fill_null(0)
    return np.asarray(integers, np.int64).view(np.uint64) ^ _SIGN
