"""Philox4x32-10 (Salmon and others, "Parallel Random Numbers: As Easy as 1, 2, 3"), read from any word on."""

import numpy as np
from numpy import uint32, uint64
from numpy.typing import NDArray

from beam_tensor.kernels.jit import inline, kernel

Indices = NDArray[np.int64]
Block = tuple[uint64, uint64, uint64, uint64]

_LOW, _HALF = uint64(0xFFFFFFFF), uint64(32)


def philox_words(key: int, upper: int, lower: int, starts: Indices, lengths: Indices) -> NDArray[uint32]:
    """Return words `starts[i]` to `starts[i] + lengths[i]` for each i, end to end.

    Word w is lane `w % 4` of the block whose counter has the 64-bit halves `upper` and `lower + w // 4`.
    """
    count = int(lengths.sum())
    # Whole pairs of blocks are written, which can add three words before a run and seven after it.
    words = np.empty(count + 10, uint32)
    _words(uint64(key), uint64(upper), uint64(lower), starts, lengths, words)
    return words[:count]


# A block is four 32-bit words, held in 64 bits and masked where it matters: that is the form in which LLVM finds the
# widening vector multiply.
@inline
def _counter(upper: uint64, lower: uint64) -> Block:
    return lower & _LOW, lower >> _HALF, upper & _LOW, upper >> _HALF


@inline
def _round(block: Block, k0: uint64, k1: uint64) -> Block:
    p, q = uint64(0xD2511F53) * (block[0] & _LOW), uint64(0xCD9E8D57) * (block[2] & _LOW)
    return (q >> _HALF) ^ block[1] ^ k0, q, (p >> _HALF) ^ block[3] ^ k1, p


@inline
def _store(block: Block, index: int, out: NDArray[uint32]) -> None:
    at = uint64(4 * index)
    out[at], out[at + uint64(1)], out[at + uint64(2)], out[at + uint64(3)] = block


@kernel
def _words(key: uint64, upper: uint64, lower: uint64, starts: Indices, lengths: Indices, out: NDArray[uint32]) -> None:
    done = 0
    for run in range(starts.size):
        first, skipped, length = lower + uint64(starts[run] >> 2), starts[run] & 3, lengths[run]
        rest = out[done:]
        # Each round waits for the last, so two blocks at a time, one from each half of the run, save a quarter.
        pairs = (skipped + length + 7) >> 3
        for i in range(pairs):
            early, late = _counter(upper, first + uint64(i)), _counter(upper, first + uint64(pairs + i))
            k0, k1 = key & _LOW, key >> _HALF
            for _ in range(10):
                early, late = _round(early, k0, k1), _round(late, k0, k1)
                k0, k1 = k0 + uint64(0x9E3779B9), k1 + uint64(0xBB67AE85)
            _store(early, i, rest)
            _store(late, pairs + i, rest)
        if skipped:
            for i in range(length):
                rest[uint64(i)] = rest[uint64(i + skipped)]
        done += length
