"""Where the records of a CSV file start, which no library tells, and which workers need in order to share a file."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from beam_tensor.kernels.jit import inline, kernel

_NEWLINE, _RETURN, _SPACE, _TAB = b"\n\r \t"
_BLOCK = 64

Text = NDArray[np.uint8]


@intrinsic
def _trailing_zeros(typing_context: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(types.boolean, False))

    return types.int64(types.uint64), generate


@inline
def _ends_line(byte: int) -> bool:
    return (byte == _NEWLINE) | (byte == _RETURN)


@inline
def _quotes_and_line_ends(block: Text, quote: int) -> np.uint64:
    """Return a bit for each byte. Without a branch this runs on vectors, so other bytes cost little."""
    marks = np.uint64(0)
    for at in range(len(block)):
        marks |= np.uint64((block[at] == quote) | _ends_line(block[at])) << np.uint64(at)
    return marks


@inline
def _is_blank(text: Text, at: int, delimiter: int) -> bool:
    """Tell whether the rest of a line has only spaces, tabs and delimiters."""
    while at < len(text) and (text[at] in (_SPACE, _TAB) or text[at] == delimiter):
        at += 1
    return at == len(text) or _ends_line(text[at])


@inline
def _starts_cell(text: Text, at: int, delimiter: int, spaced: bool) -> bool:
    while spaced and at and text[at - 1] == _SPACE:
        at -= 1
    return at == 0 or text[at - 1] == delimiter or _ends_line(text[at - 1])


@kernel
def find_records(
    text: Text, delimiter: int, quote: int, spaced: bool, quoted: bool, starts: NDArray[np.int32]
) -> tuple[int, bool, bool, bool]:
    """Fill in where records start, for text from the start of a line, which is inside quotes if `quoted`.

    Return their count, whether the text ends inside quotes, whether a cell goes on after its closing quote, and
    whether a blank line is not empty. A blank line is no record. As in Arrow, a quote opens only at the start of a
    cell, which comes after any spaces if `spaced`.
    """
    count, stray, blank, closed_at = 0, False, False, -1
    if len(text) and not quoted and not _ends_line(text[0]):
        blank = _is_blank(text, 0, delimiter)
        starts[0], count = 0, 0 if blank else 1
    for block in range(0, len(text), _BLOCK):
        marks = _quotes_and_line_ends(text[block : block + _BLOCK], quote)
        while marks:
            at = block + _trailing_zeros(marks)
            marks &= marks - np.uint64(1)
            after = text[at + 1] if at + 1 < len(text) else _NEWLINE
            if text[at] != quote:
                if quoted or _ends_line(after):
                    continue
                if _is_blank(text, at + 1, delimiter):
                    blank = True
                else:
                    starts[count] = at + 1
                    count += 1
            elif quoted:
                quoted, closed_at = False, at
                stray |= (after != delimiter) & (after != quote) & (not _ends_line(after))
            else:
                quoted = at - 1 == closed_at or _starts_cell(text, at, delimiter, spaced)
    return count, quoted, stray, blank


@kernel
def standardise(
    text: Text,
    facts: Text,
    starts: NDArray[np.int32],
    delimiter: int,
    width: int,
    quote: int,
    escape: int,
    spaced: bool,
    out: Text,
) -> int:
    """Write sound records as Arrow reads them, and return the size. `out` has one more byte than the text.

    `facts` is the text that `find_records` was given, in which each delimiter is `width` equal bytes. One of them is
    written. An escaped quote is doubled, and blank lines and the spaces before a cell are left out.
    """
    size = 0
    for start in starts:
        at, quoted, may_open = np.int64(start), False, True
        while at < len(text) and (quoted or not _ends_line(text[at])):
            byte, step = text[at], 1
            if quoted and byte == escape and at + 1 < len(text) and (text[at + 1] == quote or text[at + 1] == escape):
                byte, step = text[at + 1], 2
                if byte == quote:
                    out[size] = quote
                    size += 1
            elif quoted:
                quoted, may_open = byte != quote, True
            elif facts[at] == delimiter:
                byte, step, may_open = facts[at], width, True
            elif spaced and may_open and byte == _SPACE:
                at += 1
                continue
            else:
                quoted, may_open = may_open and byte == quote, False
            out[size] = byte
            size, at = size + 1, at + step
        out[size] = _NEWLINE
        size += 1
    return size
