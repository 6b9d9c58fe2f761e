"""The 64-bit Mersenne Twister, and the shuffle that libstdc++ drives with it.

An engine is `STATE_WORDS` words, changed in place, and the number of draws made since they were seeded.
"""

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from beam_tensor.kernels.jit import inline, kernel

STATE_WORDS = 312
State = NDArray[uint64]


@inline
def _twist(word: uint64, following: uint64, opposite: uint64) -> uint64:
    joined = (word & uint64(0xFFFFFFFF80000000)) | (following & uint64(0x7FFFFFFF))
    return opposite ^ (joined >> uint64(1)) ^ (uint64(0xB5026F5AA96619E9) if joined & uint64(1) else uint64(0))


@kernel
def _refill(state: State) -> None:
    # Split where the indices wrap, so that the loops vectorise.
    half, last = STATE_WORDS // 2, STATE_WORDS - 1
    for i in range(half):
        state[i] = _twist(state[i], state[i + 1], state[i + half])
    for i in range(half, last):
        state[i] = _twist(state[i], state[i + 1], state[i - half])
    state[last] = _twist(state[last], state[0], state[last - half])


@inline
def _temper(word: uint64) -> uint64:
    word ^= (word >> uint64(29)) & uint64(0x5555555555555555)
    word ^= (word << uint64(17)) & uint64(0x71D67FFFEDA60000)
    word ^= (word << uint64(37)) & uint64(0xFFF7EEE000000000)
    return word ^ (word >> uint64(43))


@kernel
def discard(state: State, drawn: int, count: int) -> None:
    """Move the engine past `count` draws."""
    for _ in range((drawn + count - 1) // STATE_WORDS - (drawn - 1) // STATE_WORDS):
        _refill(state)


@kernel
def draw(state: State, drawn: int, out: NDArray[uint64]) -> None:
    """Fill `out` with the next draws."""
    done = 0
    while done < out.size:
        at = (drawn + done) % STATE_WORDS
        if at == 0:
            _refill(state)
        count = min(STATE_WORDS - at, out.size - done)
        for i in range(count):
            out[uint64(done + i)] = _temper(state[uint64(at + i)])
        done += count


@inline
def _high_product(a: uint64, b: uint64) -> uint64:
    mask, half = uint64(0xFFFFFFFF), uint64(32)
    carried = (a >> half) * (b & mask) + ((a & mask) * (b & mask) >> half)
    middle = (a & mask) * (b >> half) + (carried & mask)
    return (a >> half) * (b >> half) + (carried >> half) + (middle >> half)


@inline
def _below(bits: uint64, bound: uint64, divide: bool) -> uint64:
    """Scale a draw to a number below `bound`, or return at least `bound` if the draw must be thrown away."""
    top = uint64(0xFFFFFFFFFFFFFFFF)
    if divide:
        return bits // (top // bound)
    low = bits * bound
    if low < bound and low < (top - bound + uint64(1)) % bound:
        return bound
    return _high_product(bits, bound)


@kernel
def shuffle_in_pairs(state: State, drawn: int, divide: bool, order: NDArray[np.int64]) -> int:
    """Shuffle fewer than 2**32 items as `std::shuffle` does, two swaps to a draw, and return the new count of draws.

    With `divide`, draws are scaled as GCC 8 does it, and otherwise as GCC 11 does.
    """
    i = 1
    while i < order.size:
        if drawn % STATE_WORDS == 0:
            _refill(state)
        bits = _temper(state[drawn % STATE_WORDS])
        drawn += 1
        # An even size leaves an odd number of swaps, so the first goes alone.
        alone = i == 1 and order.size % 2 == 0
        choices = uint64(1 if alone else i + 2)
        bound = uint64(i + 1) * choices
        pair = _below(bits, bound, divide)
        if pair >= bound:
            continue
        first, second = pair // choices, pair % choices
        order[i], order[first] = order[first], order[i]
        i += 1
        if not alone:
            order[i], order[second] = order[second], order[i]
            i += 1
    return drawn
