"""Philox4x32-10 (Salmon and others, "Parallel Random Numbers: As Easy as 1, 2, 3"), read from any word on."""

import numpy as np
from numpy import uint32, uint64
from numpy.typing import NDArray

from beam_tensor.kernels.jit import inline, kernel

Indices = NDArray[np.int64]


def philox_words(key: int, upper: int, lower: int, starts: Indices, lengths: Indices) -> NDArray[uint32]:
    """Return words `starts[i]` to `starts[i] + lengths[i]` for each i, end to end.

    Word w is lane `w % 4` of the block whose counter has the 64-bit halves `upper` and `lower + w // 4`.
    """
    count = int(lengths.sum())
    # Whole blocks are written, which can add three words at each end of a run.
    words = np.empty(count + 6, uint32)
    _words(uint64(key), uint64(upper), uint64(lower), starts, lengths, words)
    return words[:count]


@inline
def _block(key: uint64, upper: uint64, lower: uint64) -> tuple[uint64, uint64, uint64, uint64]:
    # Masked 64-bit words, not 32-bit ones: that is the form in which LLVM finds the widening vector multiply.
    mask, half = uint64(0xFFFFFFFF), uint64(32)
    c0, c1, c2, c3 = lower & mask, lower >> half, upper & mask, upper >> half
    k0, k1 = key & mask, key >> half
    for _ in range(10):
        p, q = uint64(0xD2511F53) * (c0 & mask), uint64(0xCD9E8D57) * (c2 & mask)
        c0, c1, c2, c3 = (q >> half) ^ c1 ^ k0, q, (p >> half) ^ c3 ^ k1, p
        k0, k1 = k0 + uint64(0x9E3779B9), k1 + uint64(0xBB67AE85)
    return c0 & mask, c1 & mask, c2 & mask, c3 & mask


@kernel
def _words(key: uint64, upper: uint64, lower: uint64, starts: Indices, lengths: Indices, out: NDArray[uint32]) -> None:
    done = 0
    for run in range(starts.size):
        first, skipped, length = lower + uint64(starts[run] >> 2), starts[run] & 3, lengths[run]
        rest = out[done:]
        for block in range((skipped + length + 3) >> 2):
            c0, c1, c2, c3 = _block(key, upper, first + uint64(block))
            at = uint64(4 * block)
            rest[at], rest[at + uint64(1)], rest[at + uint64(2)], rest[at + uint64(3)] = c0, c1, c2, c3
        if skipped:
            for i in range(length):
                rest[uint64(i)] = rest[uint64(i + skipped)]
        done += length
