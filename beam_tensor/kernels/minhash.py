"""MinHash (Broder 1997): two sets have the same least hash with a chance that equals their Jaccard similarity."""

import numpy as np
from numpy.typing import NDArray

from beam_tensor.kernels.hashing import Words
from beam_tensor.kernels.jit import inline, kernel

HASHES = 128
_FACTOR = np.uint64(0x9E3779B97F4A7C15)


@inline
def _mix(word: np.uint64) -> np.uint64:
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@kernel
def sign(words: Words, offsets: NDArray[np.int64], ngram: int, signatures: NDArray[np.uint8], bands: Words) -> None:
    """Write each row's signature and the keys of its bands, none of which is 0. The last band is the whole signature.

    A row of fewer than `ngram` words is one run. A signature keeps a byte of each least hash (Li and König 2010), so
    unequal hashes agree one time in 256.
    """
    factors, least = np.empty(HASHES, np.uint32), np.empty(HASHES, np.uint32)
    for index in range(HASHES):
        factors[index] = _mix(np.uint64(index + 1) * _FACTOR) | np.uint64(1)
    band_count = bands.shape[1] - 1
    width = HASHES // band_count
    for row in range(offsets.size - 1):
        begin, end = offsets[row], offsets[row + 1]
        size = min(ngram, end - begin)
        run, leaving = np.uint64(0), np.uint64(1)
        for at in range(begin, begin + size):
            run, leaving = run * _FACTOR + words[at], leaving * _FACTOR
        least[:] = 0xFFFFFFFF
        for at in range(begin + size, end + 1):
            mixed = _mix(run + np.uint64(size + 1))
            # Both halves count, or two of a few billion short texts would have one signature.
            low, high = np.uint32(mixed), np.uint32(mixed >> np.uint64(32))
            for index in range(HASHES):
                least[index] = min(least[index], np.uint32(factors[index] * low + high))
            if at < end:
                run = run * _FACTOR + words[at] - words[at - size] * leaving
        whole = np.uint64(0)
        for index in range(HASHES):
            signatures[row, index] = np.uint64(least[index]) * _FACTOR >> np.uint64(56)
            whole = (whole + np.uint64(least[index])) * _FACTOR
        bands[row, band_count] = _mix(whole) | np.uint64(1)
        for band in range(band_count):
            key = np.uint64(band + 1) * _FACTOR
            for index in range(band * width, (band + 1) * width):
                key = (key + np.uint64(least[index])) * _FACTOR
            bands[row, band] = _mix(key) | np.uint64(1)


@kernel
def find_closest(
    signatures: NDArray[np.uint8],
    others: NDArray[np.uint8],
    candidates: NDArray[np.int64],
    closest: NDArray[np.int64],
    agreements: NDArray[np.int64],
) -> None:
    """Find the first of each row's candidates among `others` that agrees with it in the most hashes. -1 is none."""
    for row in range(candidates.shape[0]):
        best, most = -1, 0
        for other in candidates[row]:
            if other >= 0 and other != best:
                agreeing = 0
                for index in range(HASHES):
                    agreeing += signatures[row, index] == others[other, index]
                if agreeing > most or (agreeing == most and other < best):
                    best, most = other, agreeing
        closest[row], agreements[row] = best, most
