"""How much of a text repeats itself, in lines, paragraphs and runs of words. Each of those is given as a hash."""

import numpy as np
from numpy.typing import NDArray

from beam_tensor.kernels.hashing import Words
from beam_tensor.kernels.jit import inline, kernel

Integers = NDArray[np.int64]
# Up to this many words, a run is measured by the most frequent one, and from there on by all duplicates.
LONGEST_TOP_RUN, LONGEST_RUN = 4, 10
_FACTOR = np.uint64(0x9E3779B97F4A7C15)


@inline
def _find_firsts(hashes: Words, count: int, slots: Integers, firsts: Integers) -> None:
    """Give each of `count` hashes the index of the first that equals it. `slots` has four places for each, and four."""
    bits = 1
    while 1 << bits < 2 * count:
        bits += 1
    slots[: 1 << bits] = -1
    for index in range(count):
        slot = np.int64(hashes[index] * _FACTOR >> np.uint64(64 - bits))
        while slots[slot] >= 0 and hashes[slots[slot]] != hashes[index]:
            slot = slot + 1 & (1 << bits) - 1
        if slots[slot] < 0:
            slots[slot] = index
        firsts[index] = slots[slot]


@kernel
def mark_duplicates(hashes: Words, offsets: Integers, longest: int, out: NDArray[np.bool_]) -> None:
    """Tell for each hash whether an earlier one of its row equals it. No row has more than `longest`."""
    slots, firsts = np.empty(4 * longest + 4, np.int64), np.empty(longest, np.int64)
    for row in range(offsets.size - 1):
        begin, count = offsets[row], offsets[row + 1] - offsets[row]
        _find_firsts(hashes[begin:], count, slots, firsts)
        for index in range(count):
            out[begin + index] = firsts[index] != index


@kernel
def measure_runs(words: Words, characters: Integers, offsets: Integers, longest: int, out: Integers) -> None:
    """Set `out[row, n]`, which is 0, to the characters in repeated runs of n words. Overlaps count once.

    `characters[i]` is their number before word i. A run can repeat only if it does without its last word, so each
    length looks only at the places that the one before left.
    """
    slots, hashes = np.empty(4 * longest + 4, np.int64), np.empty(longest, np.uint64)
    places, firsts, counts = np.empty(longest, np.int64), np.empty(longest, np.int64), np.empty(longest, np.int64)
    covered, reached = np.empty(longest, np.int64), np.empty(longest, np.int64)
    for row in range(offsets.size - 1):
        end = offsets[row + 1]
        count = end - offsets[row]
        for index in range(count):
            places[index], hashes[index] = offsets[row] + index, words[offsets[row] + index]
        for size in range(2, LONGEST_RUN + 1):
            if count and places[count - 1] + size > end:
                count -= 1
            for index in range(count):
                hashes[index] = hashes[index] * _FACTOR + words[places[index] + size - 1]
                counts[index] = covered[index] = reached[index] = 0
            _find_firsts(hashes, count, slots, firsts)
            top = duplicated = duplicates_end = 0
            for index in range(count):
                first, place = firsts[index], places[index]
                counts[first] += 1
                covered[first] += characters[place + size] - characters[max(place, reached[first])]
                reached[first] = place + size
                if first != index:
                    duplicated += characters[place + size] - characters[max(place, duplicates_end)]
                    duplicates_end = place + size
                    if counts[first] > counts[top] or (counts[first] == counts[top] and covered[first] > covered[top]):
                        top = first
            if not duplicated:
                break
            out[row, size] = covered[top] if size <= LONGEST_TOP_RUN else duplicated
            left = 0
            for index in range(count):
                if counts[firsts[index]] > 1:
                    places[left], hashes[left] = places[index], hashes[index]
                    left += 1
            count = left
