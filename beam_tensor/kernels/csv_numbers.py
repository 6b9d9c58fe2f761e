"""What kind of number a CSV cell spells, if any."""

import numpy as np
from numpy.typing import NDArray

from beam_tensor.kernels.jit import inline, kernel

# Kinds of cell, as bits. A code is a number that is not written as one would be: 007, +49, 12e345, or 25 digits.
INTEGER, NEGATIVE, ABOVE_DOUBLE, ABOVE_INT64, FLOAT, NOT_FINITE, CODE, WORD = (1 << n for n in range(8))
# Floats that have a shorter or more usual spelling: 7.10, and 12e3.
TRAILING_ZERO, BARE_EXPONENT = (WORD << n for n in (1, 2))
# Stands for the number of digits after the point, where cells differ in it.
MIXED_WIDTHS = -1

_SPACE, _PLUS, _MINUS, _ZERO, _NINE, _E = b" +-09e"
_LOWER_CASE = 0x20
_NOT_FINITE = tuple(np.uint64(int.from_bytes(word)) for word in (b"nan", b"inf", b"infinity"))
_TEN, _MAX_EXACT, _MAX_INT64, _MAX_UINT64 = (np.uint64(n) for n in (10, 2**53, 2**63 - 1, 2**64 - 1))
_MAX_FLOAT_DIGITS = 309
# No time or formatted number is longer.
PROSE_BYTES = 64

Text = NDArray[np.uint8]


@inline
def _digits_end(data: Text, at: int, end: int) -> int:
    while at < end and _ZERO <= data[at] <= _NINE:
        at += 1
    return at


@inline
def _value(data: Text, begin: int, end: int) -> np.uint64:
    """Return what some digits spell, or 0 if that does not fit."""
    value = np.uint64(0)
    for at in range(begin, end):
        digit = np.uint64(data[at] - _ZERO)
        if value > (_MAX_UINT64 - digit) // _TEN:
            return np.uint64(0)
        value = value * _TEN + digit
    return value


@inline
def _integer_kind(data: Text, begin: int, end: int, negative: bool) -> int:
    kind = INTEGER | NEGATIVE if negative else INTEGER
    if end - begin < 16:
        return kind
    value = _value(data, begin, end)
    if not value:
        return CODE
    if value - np.uint64(negative) > _MAX_INT64:
        kind |= ABOVE_INT64
    return kind | ABOVE_DOUBLE if value > _MAX_EXACT else kind


@inline
def _whole_float_kind(data: Text, begin: int, end: int) -> int:
    """Return the kind of a number such as 7.0, from the digits before its point."""
    value = _value(data, begin, end) if end - begin >= 16 else np.uint64(0)
    return FLOAT if np.uint64(np.float64(value)) == value else FLOAT | ABOVE_DOUBLE


@inline
def _word_kind(data: Text, begin: int, end: int) -> int:
    word = np.uint64(0)
    for at in range(begin, min(end, begin + 8)):
        word = (word << np.uint64(8)) | np.uint64(data[at] | _LOWER_CASE)
    return NOT_FINITE if end - begin <= 8 and word in _NOT_FINITE else WORD


@inline
def _kind(data: Text, begin: int, end: int, point: int) -> tuple[int, int]:
    """Return a cell's kind, and the digits of its fraction unless they are all 0."""
    while begin + 1 < end and data[begin] == _SPACE:
        begin += 1
    while begin + 1 < end and data[end - 1] == _SPACE:
        end -= 1
    first = begin + (data[begin] in (_MINUS, _PLUS))
    at = integer_end = _digits_end(data, first, end)
    width, magnitude, kind = 0, integer_end - first, FLOAT
    if at < end and data[at] == point:
        at = _digits_end(data, at + 1, end)
        width = at - integer_end - 1
    fraction_end, has_digits = at, magnitude + width > 0
    if has_digits and at + 1 < end and data[at] | _LOWER_CASE == _E:
        exponent = at + 1 + (data[at + 1] in (_MINUS, _PLUS))
        exponent_end = _digits_end(data, exponent, end)
        if 0 < exponent_end - exponent <= 3:
            kind |= BARE_EXPONENT if exponent == at + 1 else 0
            magnitude += 0 if data[at + 1] == _MINUS else int(np.int64(_value(data, exponent, exponent_end)))
            at = exponent_end
    if not has_digits or at < end:
        return _word_kind(data, first, end), 0
    if data[begin] == _PLUS or (integer_end - first > 1 and data[first] == _ZERO) or magnitude > _MAX_FLOAT_DIGITS:
        return CODE, 0
    if integer_end == end:
        return _integer_kind(data, first, end, first > begin), 0
    if fraction_end < end:
        return kind, 0
    while at > integer_end + 1 and data[at - 1] == _ZERO:
        at -= 1
    if at == integer_end + 1:
        return _whole_float_kind(data, first, integer_end), 0
    return (kind | TRAILING_ZERO if at < end else kind), width


@kernel
def classify_cells(data: Text, offsets: NDArray[np.int32], point: int, is_word: NDArray[np.bool_]) -> tuple[int, int]:
    """Return the kinds among the cells and the width of their fractions, and mark the cells that are no numbers.

    Empty cells do not count. The search ends at a long word, since that makes the column text.
    """
    kinds = widths = 0
    for cell in range(len(offsets) - 1):
        begin, end = offsets[cell], offsets[cell + 1]
        if begin < end:
            kind, width = _kind(data, begin, end, point)
            kinds |= kind
            if width and width != widths:
                widths = MIXED_WIDTHS if widths else width
            is_word[cell] = kind == WORD
            if kind == WORD and end - begin > PROSE_BYTES:
                break
    return kinds, widths
