"""Numbering hashes as they come, and dropping the rows that hold a rare value."""

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from beam_tensor.kernels.hashing import Words
from beam_tensor.kernels.jit import kernel
from beam_tensor.kernels.ragged import Indices

Numbers = NDArray[np.int32]


@kernel
def number_hashes(slots: Numbers, known: Words, size: int, hashes: Words, out: Numbers) -> int:
    """Find each pair of words among the first `size` of `known`, or append it. Return the new size.

    `slots` is a hash table of indices into `known`, each plus 1. Its length is a power of two, and both have room.
    """
    mask = uint64(slots.size - 1)
    for at in range(out.size):
        high, low = hashes[at, 0], hashes[at, 1]
        slot = low & mask
        while slots[slot] and (known[slots[slot] - 1, 0] != high or known[slots[slot] - 1, 1] != low):
            slot = (slot + uint64(1)) & mask
        if not slots[slot]:
            known[size, 0], known[size, 1] = high, low
            size += 1
            slots[slot] = size
        out[at] = slots[slot] - 1
    return size


@kernel
def drop_rare_rows(rows: Numbers, min_counts: Indices, counts: Indices) -> int:
    """Move the rows whose values all have their counts to the front, and return how many. The others are uncounted."""
    kept = 0
    for row in range(rows.shape[0]):
        stays = True
        for column in range(min_counts.size):
            stays &= counts[uint64(rows[row, column])] >= min_counts[column]
        for column in range(min_counts.size):
            if stays:
                rows[kept, column] = rows[row, column]
            else:
                counts[uint64(rows[row, column])] -= 1
        kept += stays
    return kept
