"""TFRecord's framing, and the protobuf encoding of `tf.train.Example`.

A record is its length in 8 bytes, a checksum of those, its bytes, and a checksum of them. An Example is

    Example {1: Features {1, repeated: entry {1: key, 2: Feature {kind: list {1, repeated: item}}}}}

in which each field is a tag, a length as a varint, and that many bytes. Numbers are usually packed into one field.
"""

import numpy as np
from numpy.typing import NDArray

from beam_tensor.kernels.jit import inline, kernel

# The numbers of the fields of a Feature.
NO_KIND, BYTES, FLOATS, INTEGERS = range(4)
# The columns of a table of features.
RECORD, KEY_BEGIN, KEY_END, KIND, BEGIN, END, ITEMS = range(7)
HEADER_BYTES, CHECKSUM_BYTES, MAX_VARINT_BYTES = 12, 4, 10

_VARINT, _DELIMITED, _FIXED32 = 0, 2, 5
_FIRST, _SECOND = 1 << 3 | _DELIMITED, 2 << 3 | _DELIMITED
_CASTAGNOLI, _MASK_DELTA = 0x82F63B78, 0xA282EAD8
_FNV_BASIS, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)
_ONE, _SEVEN, _MORE = np.uint64(1), np.uint64(7), np.uint64(0x80)

Bytes = NDArray[np.uint8]
Indices = NDArray[np.int64]


def _crc_tables() -> NDArray[np.uint32]:
    """Row n has the effect of a byte that n more follow, so that a loop can take eight bytes at once."""
    rows, crc = [], np.arange(256, dtype=np.uint32)
    for _ in range(8):
        for _ in range(8):
            crc = (crc >> 1) ^ ((crc & 1) * np.uint32(_CASTAGNOLI))
        rows.append(crc)
    return np.stack(rows)


_CRC = _crc_tables()


@inline
def _checksum(data: Bytes) -> int:
    """Return the CRC-32C, masked as TFRecord stores it."""
    crc = 0xFFFFFFFF
    for word in range(len(data) // 8):
        eight, mixed = data[8 * word : 8 * word + 8], 0
        for at in range(4):
            mixed ^= _CRC[7 - at, (eight[at] ^ (crc >> 8 * at)) & 0xFF] ^ _CRC[3 - at, eight[4 + at]]
        crc = mixed
    for byte in data[len(data) // 8 * 8 :]:
        crc = _CRC[0, (crc ^ byte) & 0xFF] ^ (crc >> 8)
    crc ^= 0xFFFFFFFF
    return (((crc >> 15) | (crc << 17)) + _MASK_DELTA) & 0xFFFFFFFF


@inline
def _put_fixed(out: Bytes, at: int, value: int, size: int) -> int:
    for byte in range(size):
        out[at + byte] = (value >> 8 * byte) & 0xFF
    return at + size


@inline
def _put_varint(out: Bytes, at: int, number: int) -> int:
    value, place = np.uint64(number), np.uint64(at)  # unsigned, which spares a check for negative indices
    while value >= _MORE:
        out[place] = value | _MORE
        value, place = value >> _SEVEN, place + _ONE
    out[place] = value
    return np.int64(place + _ONE)  # type: ignore[return-value]


@inline
def _put_short_varint(out: Bytes, at: int, value: int) -> int:
    """Write a value of up to 28 bits without a branch on its size, which would be mispredicted for most token ids."""
    size = 1 + (value >= 1 << 7) + (value >= 1 << 14) + (value >= 1 << 21)
    groups = value & 0x7F | (value << 1) & 0x7F00 | (value << 2) & 0x7F0000 | (value << 3) & 0x7F000000
    word, place = groups | 0x808080 >> 8 * (4 - size), np.uint64(at)
    for byte in range(4):
        out[place + np.uint64(byte)] = (word >> 8 * byte) & 0xFF
    return at + size


@inline
def _put_header(out: Bytes, at: int, tag: int, size: int) -> int:
    out[at] = tag
    return _put_varint(out, at + 1, size)


@inline
def _put_bytes(out: Bytes, at: int, data: Bytes) -> int:
    target = out[at : at + len(data)]
    for index in range(len(data)):
        target[index] = data[index]
    return at + len(data)


@inline
def _field_bytes(size: int) -> int:
    """Return what a field takes with its tag and its length."""
    total, rest = size + 2, size >> 7
    while rest:
        total, rest = total + 1, rest >> 7
    return total


@kernel
def pack_integers(values: Indices, offsets: Indices, out: Bytes, ends: Indices) -> None:
    """Write each row's values as varints, and where they end. `out` has room for the longest for each."""
    at = 0
    for row in range(len(ends)):
        for value in values[offsets[row] : offsets[row + 1]]:
            at = _put_short_varint(out, at, value) if 0 <= value < 1 << 28 else _put_varint(out, at, value)
        ends[row] = at


@kernel
def pack_strings(data: Bytes, edges: Indices, offsets: Indices, out: Bytes, ends: Indices) -> None:
    """Write each row's strings as a field each, and where they end. `edges` are the offsets of the strings."""
    at = 0
    for row in range(len(ends)):
        for item in range(offsets[row], offsets[row + 1]):
            string = data[edges[item] : edges[item + 1]]
            at = _put_bytes(out, _put_header(out, at, _FIRST, len(string)), string)
        ends[row] = at


@kernel
def write_entries(
    key: Bytes, kind: int, packed: Bytes, offsets: Indices, is_valid: NDArray[np.bool_], out: Bytes, ends: Indices
) -> None:
    """Write one column's entry for each valid row, around its packed items. That takes six more headers and the key."""
    at = 0
    for row in range(len(ends)):
        if is_valid[row]:
            items = packed[offsets[row] : offsets[row + 1]]
            is_one_field = kind != BYTES and len(items) > 0
            list_bytes = _field_bytes(len(items)) if is_one_field else len(items)
            feature_bytes = _field_bytes(list_bytes)
            at = _put_header(out, at, _FIRST, _field_bytes(len(key)) + _field_bytes(feature_bytes))
            at = _put_bytes(out, _put_header(out, at, _FIRST, len(key)), key)
            at = _put_header(out, _put_header(out, at, _SECOND, feature_bytes), kind << 3 | _DELIMITED, list_bytes)
            if is_one_field:
                at = _put_header(out, at, _FIRST, len(items))
            at = _put_bytes(out, at, items)
        ends[row] = at


@kernel
def write_records(entries: Bytes, offsets: Indices, out: Bytes) -> int:
    """Write each row's entries as an Example in a record, and return the size."""
    at = 0
    for row in range(len(offsets) - 1):
        features = entries[offsets[row] : offsets[row + 1]]
        at = _put_fixed(out, at, _field_bytes(len(features)), 8)
        begin = _put_fixed(out, at, _checksum(out[at - 8 : at]), CHECKSUM_BYTES)
        at = _put_bytes(out, _put_header(out, begin, _FIRST, len(features)), features)
        at = _put_fixed(out, at, _checksum(out[begin:at]), CHECKSUM_BYTES)
    return at


@inline
def _fixed(data: Bytes, at: int, size: int) -> int:
    value = 0
    for byte in range(size):
        value |= int(np.int64(data[at + byte])) << 8 * byte
    return value


@inline
def _varint(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """Return a number and where it ends, which is past `end` if it does not."""
    value = shift = 0
    while at < end and shift < 64:
        byte = int(np.int64(data[at]))
        value, shift, at = value | (byte & 0x7F) << shift, shift + 7, at + 1
        if byte < 0x80:
            return value, at
    return 0, end + 1


@inline
def _field(data: Bytes, at: int, end: int) -> tuple[int, int, int]:
    """Return a field's tag, and the bounds of its value. The tag is 0 if there is no whole field."""
    tag, begin = _varint(data, at, end)
    if tag & 7 == _FIXED32:
        stop = begin + 4
    elif tag & 7 == _VARINT:
        stop = _varint(data, begin, end)[1]
    else:
        size, begin = _varint(data, begin, end)
        stop = begin + size if 0 <= size <= end else end + 1
    return (tag, begin, stop) if stop <= end else (0, end, end)


@kernel
def find_records(data: Bytes, edges: Indices) -> tuple[int, bool]:
    """Fill in where the whole records end, after a 0. Return their number, and whether the next fails a checksum."""
    count = at = edges[0] = 0
    while at + HEADER_BYTES <= len(data):
        begin, size = at + HEADER_BYTES, _fixed(data, at, 8)
        if size < 0 or _checksum(data[at : at + 8]) != _fixed(data, at + 8, CHECKSUM_BYTES):
            return count, True
        if size > len(data) - begin - CHECKSUM_BYTES:
            break
        if _checksum(data[begin : begin + size]) != _fixed(data, begin + size, CHECKSUM_BYTES):
            return count, True
        count, at = count + 1, begin + size + CHECKSUM_BYTES
        edges[count] = at
    return count, False


@inline
def _count_items(data: Bytes, at: int, end: int, kind: int) -> int:
    """Return the items of a list, or -1 if it is not one of this kind."""
    items = 0
    while at < end:
        tag, begin, at = _field(data, at, end)
        if tag == (_FIRST if kind == BYTES else 1 << 3 | (_FIXED32 if kind == FLOATS else _VARINT)):
            items += 1
        elif tag == _FIRST and kind == FLOATS and (at - begin) % 4 == 0:
            items += (at - begin) // 4
        elif tag == _FIRST and kind == INTEGERS and (at == begin or data[at - 1] < 0x80):
            run = longest = 0
            for byte in data[begin:at]:
                items, run = items + (byte < 0x80), (run + 1) * (byte >= 0x80)
                longest = max(longest, run)
            if longest >= MAX_VARINT_BYTES:
                return -1
        else:
            return -1
    return items


@inline
def _read_entry(data: Bytes, at: int, end: int, feature: Indices) -> bool:
    feature[:] = 0
    while at < end:
        tag, begin, at = _field(data, at, end)
        if tag == _FIRST:
            feature[KEY_BEGIN], feature[KEY_END] = begin, at
        elif tag != _SECOND or feature[KIND]:
            return False
        elif begin < at:
            tag, begin, stop = _field(data, begin, at)
            kind = tag >> 3
            if tag & 7 != _DELIMITED or not BYTES <= kind <= INTEGERS or stop != at:
                return False
            feature[KIND], feature[BEGIN], feature[END] = kind, begin, stop
            feature[ITEMS] = _count_items(data, begin, stop, kind)
    return bool(feature[ITEMS] >= 0)


@kernel
def find_features(
    data: Bytes, edges: Indices, features: Indices, hashes: NDArray[np.uint64], is_example: NDArray[np.bool_]
) -> int:
    """Fill in the features of the records that are Examples, and the hashes of their keys. Return their number.

    That is -1 if the outputs have too little room. A field that an Example lacks is not skipped, since it holds data:
    a SequenceExample looks like an Example with one more field.
    """
    count = 0
    for record in range(len(is_example)):
        at, end, first, is_sound = edges[record] + HEADER_BYTES, edges[record + 1] - CHECKSUM_BYTES, count, True
        while is_sound and at < end:
            tag, entry, at = _field(data, at, end)
            is_sound = tag == _FIRST
            while is_sound and entry < at:
                if count == len(features):
                    return -1
                tag, begin, entry = _field(data, entry, at)
                is_sound = tag == _FIRST and _read_entry(data, begin, entry, features[count])
                features[count, RECORD], hashes[count] = record, _FNV_BASIS
                for byte in data[features[count, KEY_BEGIN] : features[count, KEY_END]]:
                    hashes[count] = (hashes[count] ^ byte) * _FNV_PRIME
                count += 1
        is_example[record], count = is_sound, count if is_sound else first
    return count


@kernel
def unpack_integers(data: Bytes, features: Indices, out: Indices) -> None:
    count = 0
    for feature in features:
        at = feature[BEGIN]
        while at < feature[END]:
            _, begin, at = _field(data, at, feature[END])
            value = shift = 0
            for byte in data[begin:at]:
                value, shift = value | (int(np.int64(byte)) & 0x7F) << shift, shift + 7
                if byte < 0x80:
                    out[count] = value
                    count, value, shift = count + 1, 0, 0


@kernel
def unpack_bytes(data: Bytes, features: Indices, out: Bytes, ends: Indices) -> None:
    """Copy the value of each field of the lists, which is a string or some floats. Note as many ends as fit."""
    count = size = 0
    for feature in features:
        at = feature[BEGIN]
        while at < feature[END]:
            _, begin, at = _field(data, at, feature[END])
            size = _put_bytes(out, size, data[begin:at])
            if count < len(ends):
                ends[count], count = size, count + 1
