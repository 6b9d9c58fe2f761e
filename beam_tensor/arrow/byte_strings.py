"""Arrays of text or bytes, seen as the flat buffers that kernels work on, and back."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from beam_tensor.arrow.ragged import Indices

Bytes = NDArray[np.uint8]


def open_strings(array: pa.Array) -> tuple[Bytes, Indices]:
    """Return the bytes of all values end to end, and their offsets from 0."""
    if not len(array):
        return np.frombuffer(b"", np.uint8), np.zeros(1, np.int64)
    wide = array.cast(pa.large_binary())
    _, offsets, data = wide.buffers()
    edges = np.frombuffer(offsets, np.int64, len(wide) + 1, 8 * wide.offset)
    return np.frombuffer(memoryview(data or b"").toreadonly(), np.uint8)[edges[0] : edges[-1]], edges - edges[0]


def as_strings(data: Bytes, offsets: Indices, type: pa.DataType) -> pa.Array:
    """The inverse of `open_strings`, for a large string or a large binary. Nothing is copied or checked."""
    return pa.Array.from_buffers(type, len(offsets) - 1, [None, pa.py_buffer(offsets), pa.py_buffer(data)])
