"""The loops that make Parquet pages.

Each fills `out` with one part for each page, and notes in `offsets`, after its first entry, where the parts end.
Indices are unsigned, which spares each access a test for a negative one.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from beam_tensor.kernels.jit import inline, kernel

Bytes = NDArray[np.uint8]
Offsets = NDArray[np.int64]
_u = np.uint64
HEADER_BYTES = 40


def _crc_tables() -> NDArray[np.uint32]:
    """Entry [k, b] is what byte b adds to a CRC-32 when k more bytes follow it."""
    remainders, tables = np.arange(256, dtype=np.uint32), []
    for _ in range(16):
        for _ in range(8):
            remainders = (remainders >> 1) ^ ((remainders & 1) * np.uint32(0xEDB88320))
        tables.append(remainders)
    return np.array(tables)


_CRC = _crc_tables()
# x**300 + x**155 + x**117 + x**89 + 1 is a multiple of the CRC's polynomial, and stays one with x**32 for x. So a word
# can be cleared by adding it to the words this far after it, and the checksum stays the same (Russell, 2024).
_LAGS = (145, 183, 211, 300)
_SPAN = max(_LAGS)


@inline
def _put_varint(out: Bytes, at: np.uint64, number: np.uint64) -> np.uint64:
    while number > _u(0x7F):
        out[at] = number | _u(0x80)
        at, number = at + _u(1), number >> _u(7)
    out[at] = number
    return at + _u(1)


@inline
def _all_equal(words: NDArray[np.unsignedinteger], at: np.uint64, count: int, word: np.unsignedinteger) -> bool:
    equal = True
    for step in range(count):  # with no early exit, so that it vectorises
        equal &= words[at + _u(step)] == word
    return equal


@inline
def _run_end(words: NDArray[np.unsignedinteger], at: np.uint64) -> np.uint64:
    word, size = words[at], _u(words.size)
    while at + _u(32) <= size and _all_equal(words, at, 32, word):
        at += _u(32)
    while at < size and words[at] == word:
        at += _u(1)
    return at


@inline
def _pack(words: NDArray[np.unsignedinteger], base: np.uint64, width: np.uint64, out: Bytes) -> None:
    """Fill `out` with `width` bits for each word, least significant first, and then with zeros."""
    at, mask = _u(0), (_u(1) << width) - _u(1)
    if width == _u(16):  # most vocabularies
        for index in range(_u(words.size)):
            number = _u(words[index]) - base
            out[_u(2) * index], out[_u(2) * index + _u(1)] = number, number >> _u(8)
        at = _u(2 * words.size)
    else:
        bits = count = _u(0)
        for index in range(_u(words.size)):
            bits |= ((_u(words[index]) - base) & mask) << count
            count += width
            if count >= _u(32):
                for byte in range(4):
                    out[at + _u(byte)] = bits >> _u(8 * byte)
                at, bits, count = at + _u(4), bits >> _u(32), count - _u(32)
        while bits:
            out[at] = bits
            at, bits = at + _u(1), bits >> _u(8)
    for index in range(at, _u(out.size)):
        out[index] = 0


@inline
def _put_run(out: Bytes, at: np.uint64, level: int, count: int) -> np.uint64:
    """The limit on nesting keeps every level within one byte."""
    if count:
        at = _put_varint(out, at, _u(count << 1))
        out[at] = level
        at += _u(1)
    return at


@inline
def _close_section(out: Bytes, begin: np.uint64, end: np.uint64) -> None:
    for byte in range(4):
        out[begin + _u(byte)] = (end - begin - _u(4)) >> _u(8 * byte)


@kernel
def bounds(numbers: NDArray[np.integer]) -> tuple[int, int]:
    """Return the least and the greatest, in one pass."""
    least = greatest = numbers[0]
    for index in range(_u(numbers.size)):
        least, greatest = min(least, numbers[index]), max(greatest, numbers[index])
    return least, greatest


@kernel
def encode_levels(
    lengths: Offsets, edges: Offsets, inner: Bytes, cells: int, empty: int, full: int, out: Bytes, offsets: Offsets
) -> None:
    """Write the repetition and definition levels of each page, whose rows are lists with `lengths` entries.

    An entry has `cells` numbers, and `inner` is the repetition levels of all but its first. `empty` and `full` are the
    definition levels of an empty row and of a number.
    """
    at = _u(0)
    for page in range(edges.size - 1):
        rows, begin = lengths[edges[page] : edges[page + 1]], at
        at += _u(4)
        for length in rows:
            at = _put_run(out, at, 0, 1)
            if not inner.size:
                at = _put_run(out, at, 1, max(0, length - 1))
                continue
            for entry in range(length):
                at = _put_run(out, at, 1, min(entry, 1))
                for byte in inner:
                    out[at] = byte
                    at += _u(1)
        _close_section(out, begin, at)
        begin, at, count = at, at + _u(4), 0
        for length in rows:
            count += length * cells
            if not length:
                at, count = _put_run(out, _put_run(out, at, full, count), empty, 1), 0
        at = _put_run(out, at, full, count)
        _close_section(out, begin, at)
        offsets[page + 1] = at


@kernel
def encode_runs(
    column: NDArray[np.unsignedinteger], edges: Offsets, base: np.uint64, width: np.uint64, out: Bytes, offsets: Offsets
) -> None:
    """Write each page as `width`, and then `word - base` in Parquet's hybrid of RLE and bit-packed runs.

    Each difference fits in `width` bits, which is no more than 32 or a word's own. Eight words take at most
    `width + 2` bytes.
    """
    at = _u(0)
    for page in range(edges.size - 1):
        words = column[edges[page] : edges[page + 1]]
        out[at] = width
        at, begin, size = at + _u(1), _u(0), _u(words.size)
        while begin < size:
            end = begin  # Bit-packed runs come in groups of eight, so only a whole group can end one.
            while end < size and not (
                end + _u(8) <= size and words[end] == words[end + _u(7)] and _all_equal(words, end, 8, words[end])
            ):
                end += _u(8)
            if end > begin:
                groups = (end - begin) >> _u(3)
                at = _put_varint(out, at, groups << _u(1) | _u(1))
                _pack(words[begin : min(end, size)], base, width, out[at : at + groups * width])
                at += groups * width
            else:
                end = _run_end(words, begin)
                at = _put_varint(out, at, (end - begin) << _u(1))
                number = (_u(words[begin]) - base) & ((_u(1) << width) - _u(1))
                for shift in range(0, np.int64(width), 8):
                    out[at] = number >> _u(shift)
                    at += _u(1)
            begin = end
        offsets[page + 1] = at


@inline
def _copy(source: Bytes, out: Bytes) -> None:
    for index in range(_u(source.size)):
        out[index] = source[index]


@inline
def _add_to_crc(crc: np.uint64, data: Bytes) -> np.uint64:
    at, end = _u(0), _u(data.size)
    while at + _u(16) <= end:
        rest = _u(0)
        for byte in range(4, 16):
            rest ^= _CRC[15 - byte, data[at + _u(byte)]]
        for byte in range(4):
            rest ^= _CRC[15 - byte, ((crc >> _u(8 * byte)) & _u(0xFF)) ^ data[at + _u(byte)]]
        crc, at = rest, at + _u(16)
    for index in range(at, end):
        crc = (crc >> _u(8)) ^ _CRC[0, (crc & _u(0xFF)) ^ data[index]]
    return crc


@inline
def _crc(head: Bytes, tail: Bytes, words: NDArray[np.uint32], scratch: Bytes) -> np.uint64:
    """Return the CRC-32 of two parts. `scratch` is the bytes of `words`, which begin with `_SPAN` zeros.

    All but the last words are cleared by a loop that vectorises, so that few bytes go through the tables.
    """
    size, first = head.size + tail.size, 4 * _SPAN
    if size < 2 * first:
        return ~_add_to_crc(_add_to_crc(_u(0xFFFFFFFF), head), tail)
    _copy(head, scratch[first:])
    _copy(tail, scratch[first + head.size :])
    words[_SPAN] = ~words[_SPAN]
    cleared = _u(size // 4 - _SPAN)
    for index in range(cleared):
        at = index + _u(_SPAN)
        words[at] ^= words[at - _u(_LAGS[0])] ^ words[at - _u(_LAGS[1])] ^ words[at - _u(_LAGS[2])] ^ words[index]
    for lag in _LAGS:
        for index in range(_u(lag)):
            at = cleared + _u(_SPAN) + index
            words[at] ^= words[at - _u(lag)]
    return ~_add_to_crc(_u(0), scratch[first + 4 * np.int64(cleared) : first + size])


@inline
def _put_fields(out: Bytes, at: np.uint64, numbers: tuple[Any, ...]) -> np.uint64:
    """Write the next 32-bit fields of a struct, in Thrift's compact protocol."""
    for number in numbers:
        out[at] = 0x15
        at = _put_varint(out, at + _u(1), _u((number << 1) ^ (number >> 63)))
    return at


@kernel
def frame_pages(
    heads: Bytes,
    head_offsets: Offsets,
    tails: Bytes,
    tail_offsets: Offsets,
    uncompressed_sizes: Offsets,
    values: Offsets,
    encoding: int,
    out: Bytes,
    offsets: Offsets,
) -> None:
    """Write each data page: a header of up to `HEADER_BYTES` with its checksum, then its head, then its tail."""
    at, data_page, rle = _u(0), np.int64(0), np.int64(3)
    largest = 0
    for page in range(values.size):
        size = head_offsets[page + 1] - head_offsets[page] + tail_offsets[page + 1] - tail_offsets[page]
        largest = max(largest, size)
    words = np.empty(_SPAN + largest // 4 + 1, np.uint32)
    for index in range(_SPAN):
        words[index] = 0
    for page in range(values.size):
        head = heads[head_offsets[page] : head_offsets[page + 1]]
        tail = tails[tail_offsets[page] : tail_offsets[page + 1]]
        checksum = np.int64(np.int32(_crc(head, tail, words, words.view(np.uint8))))
        at = _put_fields(out, at, (data_page, uncompressed_sizes[page], head.size + tail.size, checksum))
        out[at] = 0x1C  # the next field is a struct
        at = _put_fields(out, at + _u(1), (values[page], encoding, rle, rle))
        out[at] = out[at + _u(1)] = 0  # both structs end
        _copy(head, out[at + _u(2) :])
        _copy(tail, out[at + _u(2 + head.size) :])
        at += _u(2 + head.size + tail.size)
        offsets[page + 1] = at


@kernel
def encode_varints(rows: NDArray[np.uint64], out: Bytes, offsets: Offsets) -> None:
    at = _u(0)
    for row in range(len(rows)):
        for number in rows[row]:
            at = _put_varint(out, at, number)
        offsets[row + 1] = at


@kernel
def join_each(heads: Bytes, head_offsets: Offsets, tails: Bytes, tail_offsets: Offsets, out: Bytes) -> None:
    """Write the first head, the first tail, the second head, and so on."""
    for page in range(head_offsets.size - 1):
        _copy(heads[head_offsets[page] : head_offsets[page + 1]], out[head_offsets[page] + tail_offsets[page] :])
        _copy(tails[tail_offsets[page] : tail_offsets[page + 1]], out[head_offsets[page + 1] + tail_offsets[page] :])
