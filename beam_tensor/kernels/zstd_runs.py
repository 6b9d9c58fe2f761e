"""Zstandard frames that hold only raw blocks and runs of one byte (RFC 8878, section 3.1.1).

Zstandard shrinks padded floats only by their padding, and takes five times as long as a copy to find that out.
Indices are unsigned, which spares each access a test for a negative one.
"""

import numpy as np
from numpy.typing import NDArray

from beam_tensor.kernels.jit import inline, kernel

Bytes = NDArray[np.uint8]
Offsets = NDArray[np.int64]
_u = np.uint64
_MAGIC = 0xFD2FB528
# The frame states its content's size in four bytes, and has a window of one largest block.
_DESCRIPTORS, _BLOCK_BYTES = 0x3880, 1 << 17
_RAW, _RUN, _LAST = 0, 2, 1
# A shorter run would not repay the headers of two more blocks.
_LEAST_RUN = 16


def most_bytes(size: int, frames: int) -> int:
    """Return the room that frames with this much content can need."""
    return size + 3 * (size // _BLOCK_BYTES) + 19 * frames


@inline
def _put(out: Bytes, at: np.uint64, number: int | np.uint64, size: int) -> np.uint64:
    for byte in range(size):
        out[at + _u(byte)] = _u(number) >> _u(8 * byte)
    return at + _u(size)


@inline
def _put_raw(data: Bytes, begin: np.uint64, end: np.uint64, out: Bytes, at: np.uint64) -> np.uint64:
    while begin < end:
        size = min(end - begin, _u(_BLOCK_BYTES))
        at = _put(out, at, size << _u(3) | _u(_RAW), 3)
        for index in range(size):
            out[at + index] = data[begin + index]
        at, begin = at + size, begin + size
    return at


@inline
def _is_run(data: Bytes, at: np.uint64, count: int, byte: np.uint8) -> bool:
    equal = True
    for step in range(count):  # There is no early exit, so that it vectorises.
        equal &= data[at + _u(step)] == byte
    return equal


@inline
def _put_blocks(data: Bytes, begin: np.uint64, end: np.uint64, out: Bytes, at: np.uint64) -> np.uint64:
    probe = begin
    while probe + _u(_LEAST_RUN) <= end:
        byte = data[probe]
        if byte != data[probe + _u(_LEAST_RUN - 1)] or not _is_run(data, probe, _LEAST_RUN, byte):
            probe += _u(_LEAST_RUN)
            continue
        first = probe
        while first > begin and data[first - _u(1)] == byte:
            first -= _u(1)
        stop = min(end, first + _u(_BLOCK_BYTES))
        while probe + _u(_LEAST_RUN) <= stop and _is_run(data, probe, _LEAST_RUN, byte):
            probe += _u(_LEAST_RUN)
        while probe < stop and data[probe] == byte:
            probe += _u(1)
        at = _put(out, _put_raw(data, begin, first, out, at), (probe - first) << _u(3) | _u(_RUN), 3)
        at, begin = _put(out, at, _u(byte), 1), probe
    return _put_raw(data, begin, end, out, at)


@kernel
def encode_frames(
    heads: Bytes, head_offsets: Offsets, tails: Bytes, tail_offsets: Offsets, out: Bytes, offsets: Offsets
) -> None:
    """Write a frame of each head and its tail, and note in `offsets`, after its first entry, where the frames end."""
    at = _u(0)
    for frame in range(head_offsets.size - 1):
        size = head_offsets[frame + 1] - head_offsets[frame] + tail_offsets[frame + 1] - tail_offsets[frame]
        at = _put(out, _put(out, _put(out, at, _MAGIC, 4), _DESCRIPTORS, 2), size, 4)
        at = _put_blocks(heads, _u(head_offsets[frame]), _u(head_offsets[frame + 1]), out, at)
        at = _put_blocks(tails, _u(tail_offsets[frame]), _u(tail_offsets[frame + 1]), out, at)
        at = offsets[frame + 1] = _put(out, at, _RAW | _LAST, 3)
