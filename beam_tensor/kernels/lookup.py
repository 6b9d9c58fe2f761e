"""A hash table of byte strings, with linear probing. Nothing stored depends on its hash.

String i is `data[offsets[i]:offsets[i + 1]]`, and `data` has `SPARE_BYTES` after the last, since it is read in words.
A slot holds the low half of a string's hash above its index plus one, or else 0.
The helpers take addresses: Numba would count references to an array on every call.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy import uint64
from numpy.typing import NDArray

from beam_tensor.kernels.jit import inline, kernel

Bytes = NDArray[np.uint8]
Offsets = NDArray[np.signedinteger]
Words = NDArray[uint64]

SPARE_BYTES = 8
_HALF, _LOW = uint64(32), uint64(0xFFFFFFFF)
# Strings go through each phase this many at a time, so that their cache misses overlap.
_BLOCK = 64


@intrinsic
def _load(typing_context: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(builder.inttoptr(args[0], ir.IntType(64).as_pointer()), align=1)

    return types.uint64(types.intp), emit


@intrinsic
def _prefetch(typing_context: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        flags = [cgutils.int32_t(flag) for flag in (0, 3, 1)]  # to read, into the nearest cache, as data
        type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *(flag.type for flag in flags)])
        prefetch = cgutils.get_or_insert_function(builder.module, type, "llvm.prefetch.p0")
        builder.call(prefetch, [builder.inttoptr(args[0], cgutils.voidptr_t), *flags])
        return context.get_dummy_value()

    return types.void(types.intp), emit


@inline
def _word(address: int, left: int) -> uint64:
    """Return the next 8 bytes, or as many as are left."""
    return _load(address) << uint64(8 * max(0, 8 - left))


@inline
def _ends(address: int, size: int) -> tuple[uint64, uint64]:
    """Return the first and last word. They are all of most ids, which then take no branch that goes by length."""
    mask = uint64(0) - uint64(size > 0)
    return _word(address, max(1, size)) & mask, _word(address + max(0, size - 8), max(1, size)) & mask


@inline
def _mix(word: uint64) -> uint64:
    word = (word ^ (word >> _HALF)) * uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> uint64(29))) * uint64(0x94D049BB133111EB)
    return word ^ (word >> _HALF)


@inline
def _hash(address: int, size: int) -> uint64:
    first, last = _ends(address, size)
    total = _mix(first + uint64(size))
    for at in range(8, size - 8, 8):
        total = _mix(total ^ _load(address + at))
    return _mix(total ^ last)


@inline
def _equal(left: int, right: int, size: int) -> bool:
    ours, theirs = _ends(left, size), _ends(right, size)
    differs = (ours[0] ^ theirs[0]) | (ours[1] ^ theirs[1])
    for at in range(8, size - 8, 8):
        differs |= _load(left + at) ^ _load(right + at)
    return not differs


@kernel
def hash_strings(data: Bytes, offsets: Offsets, out: NDArray[np.uint32]) -> None:
    """Give the half of each hash that does not choose a slot, so that strings shared out by it fill a table evenly."""
    start = np.int64(data.ctypes.data)
    for i in range(out.size):
        out[i] = _hash(start + offsets[i], offsets[i + 1] - offsets[i]) & _LOW


@kernel
def look_up(
    slots: Words, keys: Bytes, key_offsets: Offsets, data: Bytes, offsets: Offsets, adds: bool, out: NDArray[np.int32]
) -> None:
    """Set `out[i]` to the index of the key that equals string i, or to -1.

    With `adds`, the strings are the keys, and one that is missing enters the table. Some slot must stay free.
    """
    hashes, homes, room = np.empty(_BLOCK, uint64), np.empty(_BLOCK, np.int64), slots.size
    start, keys_start = np.int64(data.ctypes.data), np.int64(keys.ctypes.data)
    slots_start, offsets_start = np.int64(slots.ctypes.data), np.int64(key_offsets.ctypes.data)
    for first in range(0, out.size, _BLOCK):
        count = min(_BLOCK, out.size - first)
        for i in range(count):
            hashes[i] = _hash(start + offsets[first + i], offsets[first + i + 1] - offsets[first + i])
            homes[i] = (hashes[i] >> _HALF) * uint64(room) >> _HALF
            _prefetch(slots_start + 8 * homes[i])
        for i in range(count):
            _prefetch(offsets_start + key_offsets.itemsize * np.int64(slots[homes[i]] & _LOW))
        for i in range(count):
            _prefetch(keys_start + key_offsets[slots[homes[i]] & _LOW] - 1)
        for i in range(count):
            address, size = start + offsets[first + i], offsets[first + i + 1] - offsets[first + i]
            at, tag, found = homes[i], hashes[i] & _LOW, np.int64(-1)
            while slots[at]:
                if slots[at] >> _HALF == tag:
                    key = np.int64(slots[at] & _LOW) - 1
                    begin = key_offsets[key]
                    if key_offsets[key + 1] - begin == size and _equal(address, keys_start + begin, size):
                        found = key
                        break
                at = at + 1 if at + 1 < room else 0
            if adds and found < 0:
                found = np.int64(first + i)
                slots[at] = tag << _HALF | uint64(found + 1)
            out[first + i] = found
