"""Parquet's BYTE_STREAM_SPLIT: all first bytes of the values, then all second bytes, and so on."""

import numpy as np
from numpy.typing import NDArray

from beam_tensor.kernels.jit import kernel


@kernel
def split_planes(words: NDArray[np.unsignedinteger], out: NDArray[np.uint8]) -> None:
    """Set `out[plane, i]` to byte `plane` of `words[i]`, least significant first."""
    for plane in range(out.shape[0]):
        # One pass per plane, since that form vectorises and a page stays in the cache.
        row, shift = out[plane], np.uint8(8 * plane)
        for index in range(words.size):
            row[index] = words[index] >> shift
