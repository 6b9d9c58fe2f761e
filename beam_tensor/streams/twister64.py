"""C++'s `mt19937_64`, with both of its seedings. NumPy has only the 32-bit Mersenne Twister."""

from typing import Self

import numpy as np
from numpy.typing import NDArray

from beam_tensor.kernels import mersenne


class Twister64:
    """The engine's words, and the number of draws made from them."""

    def __init__(self, state: NDArray[np.uint64]) -> None:
        self._state = state
        self.drawn = 0

    @classmethod
    def from_value(cls, seed: int) -> Self:
        """Seed as `mt19937_64(seed)` does, from an unsigned 64-bit value."""
        words = [seed]
        for i in range(1, mersenne.STATE_WORDS):
            words.append((6364136223846793005 * (words[-1] ^ words[-1] >> 62) + i) % 2**64)
        return cls(np.array(words, np.uint64))

    @classmethod
    def from_sequence(cls, seed: int) -> Self:
        """Seed from `seed_seq{seed}`, which keeps only the low 32 bits."""
        size, mask = 2 * mersenne.STATE_WORDS, 2**32 - 1
        cells = [0x8B8B8B8B] * size
        places = [(k, (k + 306) % size, (k + 317) % size) for k in range(size)]
        for k, near, far in places:
            mixed = cells[k] ^ cells[near] ^ cells[k - 1]
            mixed = 1664525 * (mixed ^ mixed >> 27) & mask
            cells[k] = (mixed + {0: 1, 1: 1 + seed}.get(k, k)) & mask
            cells[near] = (cells[near] + mixed) & mask
            cells[far] = (cells[far] + cells[k]) & mask
        for k, near, far in places:
            mixed = (cells[k] + cells[near] + cells[k - 1]) & mask
            mixed = 1566083941 * (mixed ^ mixed >> 27) & mask
            cells[k] = (mixed - k) & mask
            cells[near] ^= mixed
            cells[far] ^= cells[k]
        return cls(np.array(cells, "<u4").view("<u8").astype(np.uint64))

    def draw(self, count: int) -> NDArray[np.uint64]:
        draws = np.empty(count, np.uint64)
        mersenne.draw(self._state, self.drawn, draws)
        self.drawn += count
        return draws

    def discard(self, count: int) -> None:
        mersenne.discard(self._state, self.drawn, count)
        self.drawn += count

    def shuffle(self, order: NDArray[np.int64], divide: bool) -> None:
        self.drawn = mersenne.shuffle_in_pairs(self._state, self.drawn, divide, order)
