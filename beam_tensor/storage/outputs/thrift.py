"""Thrift's compact protocol, in which Parquet writes its footer and page headers. It needs no schema to be read."""

from typing import Any

I32, I64, BINARY, LIST, STRUCT = 5, 6, 8, 9, 12
_TRUE, _FALSE, _BYTE, _I16, _DOUBLE = 1, 2, 3, 4, 7

# Each field's type and value, by its id. A list's value is the type of its elements and the elements.
Struct = dict[int, tuple[int, Any]]


def decode(data: bytes) -> Struct:
    """
    >>> decode(encode({1: (I32, -3), 20: (LIST, (BINARY, [b"a"]))}))
    {1: (5, -3), 20: (9, (8, [b'a']))}
    """
    struct: Struct = _read(data, 0, STRUCT)[0]
    return struct


def encode(struct: Struct) -> bytes:
    out = bytearray()
    _write(out, STRUCT, struct)
    return bytes(out)


def write_varint(out: bytearray, number: int) -> None:
    while number > 0x7F:
        out.append(number & 0x7F | 0x80)
        number >>= 7
    out.append(number)


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    number = shift = 0
    while data[at] > 0x7F:
        number |= (data[at] & 0x7F) << shift
        shift, at = shift + 7, at + 1
    return number | data[at] << shift, at + 1


def _read(data: bytes, at: int, type: int) -> tuple[Any, int]:
    if _I16 <= type <= I64:
        zigzag, at = _read_varint(data, at)
        return (zigzag >> 1) ^ -(zigzag & 1), at
    if type == STRUCT:
        struct: Struct = {}
        id = 0
        while header := data[at]:
            field_type, value = header & 0xF, None
            id, at = (id + (header >> 4), at + 1) if header >> 4 else _read(data, at + 1, _I16)
            if field_type > _FALSE:  # a bool field's value is its type
                value, at = _read(data, at, field_type)
            struct[id] = field_type, value
        return struct, at + 1
    if type == LIST:
        element_type, elements = data[at] & 0xF, []
        size, at = (data[at] >> 4, at + 1) if data[at] < 0xF0 else _read_varint(data, at + 1)
        for _ in range(size):
            element, at = _read(data, at, element_type)
            elements.append(element)
        return (element_type, elements), at
    size, at = _read_varint(data, at) if type == BINARY else ({_TRUE: 1, _FALSE: 1, _BYTE: 1, _DOUBLE: 8}[type], at)
    return data[at : at + size], at + size


def _write(out: bytearray, type: int, value: Any) -> None:
    if _I16 <= type <= I64:
        write_varint(out, (value << 1) ^ (value >> 63))
    elif type == STRUCT:
        last = 0
        for id, (field_type, field) in value.items():
            if 0 < id - last < 16:
                out.append((id - last) << 4 | field_type)
            else:
                out.append(field_type)
                _write(out, _I16, id)
            if field_type > _FALSE:
                _write(out, field_type, field)
            last = id
        out.append(0)
    elif type == LIST:
        element_type, elements = value
        out.append(min(len(elements), 15) << 4 | element_type)
        if len(elements) >= 15:
            write_varint(out, len(elements))
        for element in elements:
            _write(out, element_type, element)
    else:
        if type == BINARY:
            write_varint(out, len(value))
        out += value
