"""Checking the outline of JSON Lines before Arrow parses it."""

import numpy as np
from numpy.typing import NDArray

from beam_tensor.kernels.jit import kernel

SOUND, NOT_AN_OBJECT, UNFINISHED, TOO_DEEP = range(4)
_NEWLINE, _SPACE, _QUOTE, _BACKSLASH, _OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_LIST, _CLOSE_LIST = b'\n "\\{}[]'


@kernel
def find_fault(text: NDArray[np.uint8], max_depth: int) -> int:
    """Return the first way in which some line is not blank or made of whole objects, or else `SOUND`.

    Only quotes and brackets are followed. The rest of the grammar is left to the parser.
    """
    depth, quoted, escaped = 0, False, False
    for byte in text:
        if byte == _NEWLINE:
            if depth:
                return UNFINISHED
        elif quoted:
            quoted = escaped or byte != _QUOTE
            escaped = not escaped and byte == _BACKSLASH
        elif depth == 0 and byte > _SPACE and byte != _OPEN_OBJECT:
            return NOT_AN_OBJECT
        elif byte == _QUOTE:
            quoted = True
        elif byte in (_OPEN_OBJECT, _OPEN_LIST):
            depth += 1
            if depth > max_depth:
                return TOO_DEEP
        elif byte in (_CLOSE_OBJECT, _CLOSE_LIST):
            depth -= 1
    return UNFINISHED if depth else SOUND
