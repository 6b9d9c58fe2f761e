"""A fixed 64-bit hash of runs of values. `Number` and `Split` depend on it, so its output must never change."""

import numpy as np
from numpy.typing import NDArray

from beam_tensor.kernels.jit import inline, kernel

Words = NDArray[np.uint64]


@inline
def _mix(word: np.uint64) -> np.uint64:
    # The output function of SplitMix64: a bijection in which each input bit reaches every output bit.
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@kernel
def hash_runs(words: NDArray[np.unsignedinteger], offsets: NDArray[np.int64], seed: np.uint64, out: Words) -> None:
    """Set `out[i]` to the hash of `words[offsets[i]:offsets[i + 1]]`.

    Each word is mixed with a key for its place in the run and the results are summed, so no step waits for the last.
    """
    for run in range(out.size):
        key = _mix(seed)
        total = key
        for index in range(offsets[run], offsets[run + 1]):
            key += np.uint64(0x9E3779B97F4A7C15)
            total += _mix(_mix(np.uint64(words[index]) ^ key) + key)
        out[run] = _mix(total)
