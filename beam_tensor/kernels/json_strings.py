"""Writing texts as JSON strings."""

import numpy as np
from numpy.typing import NDArray

from beam_tensor.kernels.jit import kernel

_QUOTE, _BACKSLASH, _U, _ZERO = b'"\\u0'
_HEX = np.frombuffer(b"0123456789abcdef", np.uint8)
# The letter that follows a backslash in place of each byte, or 0 for a byte that stands for itself.
_ESCAPES = np.zeros(256, np.uint8)
_ESCAPES[:0x20] = _U
_ESCAPES[list(b'"\\\b\f\n\r\t')] = list(b'"\\bfnrt')

# The most bytes that one byte becomes, as in \u0001.
MAX_GROWTH = 6


@kernel
def quote(data: NDArray[np.uint8], offsets: NDArray[np.int64], out: NDArray[np.uint8], ends: NDArray[np.int64]) -> None:
    """Write each text in quotes, and where it ends. `out` has room for two quotes each and for `MAX_GROWTH`."""
    size = 0
    for row in range(len(ends)):
        out[size] = _QUOTE
        size += 1
        for byte in data[offsets[row] : offsets[row + 1]]:
            letter = _ESCAPES[byte]
            if not letter:
                out[size] = byte
                size += 1
                continue
            out[size], out[size + 1] = _BACKSLASH, letter
            size += 2
            if letter == _U:
                out[size], out[size + 1], out[size + 2], out[size + 3] = _ZERO, _ZERO, _HEX[byte >> 4], _HEX[byte & 15]
                size += 4
        out[size] = _QUOTE
        size += 1
        ends[row] = size
