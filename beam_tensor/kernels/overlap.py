"""Finding given runs of words in other texts. A run's hash is a polynomial in its words, so it can be rolled along."""

import numpy as np
from numpy.typing import NDArray

from beam_tensor.kernels.hashing import Words
from beam_tensor.kernels.jit import inline, kernel

Integers = NDArray[np.int64]
_FACTOR = np.uint64(0x9E3779B97F4A7C15)


@inline
def _hash(words: Words, begin: int, size: int) -> np.uint64:
    run = np.uint64(0)
    for at in range(begin, begin + size):
        run = (run + words[at]) * _FACTOR
    return run


@inline
def _place(run: np.uint64, bloom: Words) -> tuple[np.uint64, np.uint64]:
    """Return a run's element of a Bloom filter, and its two bits there."""
    one, mask = np.uint64(1), np.uint64(63)
    bits = one << (run >> np.uint64(20) & mask) | one << (run >> np.uint64(26) & mask)
    return (run >> np.uint64(32)) * np.uint64(bloom.size) >> np.uint64(32), bits


@kernel
def index_runs(words: Words, begins: Integers, sizes: Integers, shortest: int, hashes: Words, bloom: Words) -> None:
    """Hash each run, and add its first `shortest` words to the filter."""
    for run in range(begins.size):
        hashes[run] = _hash(words, begins[run], sizes[run])
        element, bits = _place(_hash(words, begins[run], shortest), bloom)
        bloom[element] |= bits


@kernel
def find_runs(
    words: Words, offsets: Integers, shortest: int, longest: int, hashes: Words, bloom: Words, found: Integers
) -> None:
    """Find the first run of each row that is among the sorted `hashes`, the longest if several begin there, or -1."""
    leaving = np.uint64(1)
    for _ in range(shortest):
        leaving *= _FACTOR
    for row in range(found.size):
        begin, end, found[row] = offsets[row], offsets[row + 1], -1
        start = _hash(words, begin, min(shortest - 1, end - begin))
        for at in range(begin, end - shortest + 1):
            start = (start + words[at + shortest - 1]) * _FACTOR
            element, bits = _place(start, bloom)
            if bloom[element] & bits == bits:
                run = _hash(words, at, shortest - 1)
                for last in range(at + shortest - 1, at + min(longest, end - at)):
                    run = (run + words[last]) * _FACTOR
                    index = np.searchsorted(hashes, run)
                    if index < hashes.size and hashes[index] == run:
                        found[row] = index
                if found[row] >= 0:
                    break
            start -= words[at] * leaving
