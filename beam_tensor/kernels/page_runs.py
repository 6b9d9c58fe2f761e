"""Decoding Parquet's hybrid of RLE and bit-packed runs, which holds levels and dictionary indices.

The bytes come from a user's file, so every access is checked. Indices are unsigned, which spares a test for a
negative one.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from beam_tensor.kernels.jit import inline, kernel

Bytes = NDArray[np.uint8]
_u = np.uint64
_MOST_BITS, _WORD_BYTES = 32, 8
# Indices are unpacked this many at a time, and then looked up. Apart, both loops vectorise.
_BLOCK = 512


def find_lower_levels(data: Bytes, count: int, top: int) -> tuple[NDArray[np.int32], Bytes]:
    """Return the places among `count` levels of those that are below the highest, and those levels.

    >>> [found.tolist() for found in find_lower_levels(np.array([3, 0b1110_1110, 4, 0], np.uint8), 10, 1)]
    [[0, 4, 8, 9], [0, 0, 0, 0]]
    """
    places, levels = np.empty(count, np.int32), np.empty(count, np.uint8)
    found = _find_lower(_padded(data), _u(top.bit_length()), _u(top), places, levels)
    if found < 0 or levels[:found].max(initial=0) > top:
        raise ValueError("the runs do not hold the page's levels")
    return places[:found].copy(), levels[:found].copy()


def look_up_runs(data: Bytes, dictionary: NDArray[Any], out: NDArray[Any]) -> None:
    """Fill `out` from a dictionary of unsigned words. `data` is a width in bits, and then the runs of indices."""
    if out.size and not (
        dictionary.size and data[0] <= _MOST_BITS and _look_up(_padded(data[1:]), _u(data[0]), dictionary, out)
    ):
        raise ValueError("the runs do not hold the page's indices")


def _padded(data: Bytes) -> Bytes:
    """Add the zeros that let a whole word be read from any byte, and from the end."""
    return np.concatenate([data, np.zeros(_WORD_BYTES, np.uint8)])


@inline
def _word_at(data: Bytes, at: np.uint64) -> np.uint64:
    word = _u(0)
    for byte in range(_WORD_BYTES):  # This compiles to one load.
        word |= _u(data[at + _u(byte)]) << _u(8 * byte)
    return word


@inline
def _next_run(data: Bytes, at: np.uint64, width: np.uint64, left: np.uint64) -> tuple[Any, Any, Any, Any]:
    """Return where a run's data starts and ends, whether it is bit-packed, and its length, or 0 if it is damaged."""
    word, header, size = _word_at(data, at), _u(0), _u(0)
    for byte in range(5):
        header |= (word & _u(0x7F)) << _u(7 * byte)
        size += _u(1)
        if not word & _u(0x80):
            break
        word >>= _u(8)
    start, is_packed, length = at + size, header & _u(1), header >> _u(1)
    end = start + (length * width if is_packed else (width + _u(7)) >> _u(3))
    if is_packed:
        length = min(length << _u(3), left)  # the last groups may be filled up
    return start, end, is_packed, length if end <= _u(data.size - _WORD_BYTES) and length <= left else _u(0)


@kernel
def _find_lower(data: Bytes, width: np.uint64, top: np.uint64, places: NDArray[np.int32], levels: Bytes) -> int:
    at = done = found = _u(0)
    count, mask = _u(places.size), (_u(1) << width) - _u(1)
    while done < count:
        start, at, is_packed, length = _next_run(data, at, width, count - done)
        if not length:
            return -1
        if is_packed:
            for first in range(_u(0), length, _u(8)):
                group = _word_at(data, start + (_u(first) >> _u(3)) * width)  # eight levels fit in a word
                for index in range(min(_u(8), length - _u(first))):
                    places[found], levels[found] = done + _u(first) + _u(index), group & mask
                    found, group = found + _u((group & mask) != top), group >> width
        elif data[start] != top:
            for index in range(length):
                places[found + _u(index)], levels[found + _u(index)] = done + _u(index), data[start]
            found += length
        done += length
    return np.int64(found)  # type: ignore[return-value]


@inline
def _unpack(data: Bytes, start: np.uint64, width: np.uint64, count: np.uint64, indices: NDArray[np.uint32]) -> int:
    """Fill the first `count` indices from a bit-packed run, and return the highest."""
    highest, mask = np.uint32(0), (_u(1) << width) - _u(1)
    if width == _u(16):  # most vocabularies
        for place in range(count):
            at = start + _u(2) * place
            indices[place] = data[at] | np.uint32(data[at + _u(1)]) << np.uint32(8)
    else:
        for place in range(count):
            bit = place * width
            indices[place] = (_word_at(data, start + (bit >> _u(3))) >> (bit & _u(7))) & mask
    for place in range(count):
        highest = max(highest, indices[place])
    return int(highest)


@kernel
def _look_up(data: Bytes, width: np.uint64, dictionary: NDArray[Any], out: NDArray[Any]) -> bool:
    at = done = _u(0)
    count, indices = _u(out.size), np.empty(_BLOCK, np.uint32)
    while done < count:
        start, at, is_packed, length = _next_run(data, at, width, count - done)
        if not length:
            return False
        if is_packed:
            for first in range(_u(0), length, _u(_BLOCK)):
                size = min(_u(_BLOCK), length - _u(first))
                if _unpack(data, start + (_u(first) >> _u(3)) * width, width, size, indices) >= dictionary.size:
                    return False
                for place in range(size):
                    out[done + _u(first) + place] = dictionary[indices[place]]
        else:
            index = _word_at(data, start) & ((_u(1) << ((at - start) << _u(3))) - _u(1))
            if index >= _u(dictionary.size):
                return False
            value = dictionary[index]
            for place in range(done, done + length):
                out[place] = value
        done += length
    return True
