"""Cutting UTF-8 text before each space that follows a visible character."""

import numpy as np
from numpy.typing import NDArray

from beam_tensor.kernels.jit import inline, kernel

_SPACE = 0x20


@inline
def _may_be_blank(text: NDArray[np.uint8], last: int) -> bool:
    """Tell whether the character of several bytes that ends at `last` lies in a block that has white space."""
    return text[last - 1] == 0xC2 or (text[last - 1] < 0xC0 and 0xE1 <= text[last - 2] <= 0xE3)


@kernel
def cut_words(
    text: NDArray[np.uint8], offsets: NDArray[np.int64], cuts: NDArray[np.int64], first_words: NDArray[np.int64]
) -> int:
    """Fill in the offsets of the words, and the index of each row's first word. Return the number of words.

    Both arrays get one more entry for the end. An empty row is one empty word.
    """
    count = 0
    for row in range(len(offsets) - 1):
        first_words[row], cuts[count] = count, offsets[row]
        count += 1
        for at in range(offsets[row] + 1, offsets[row + 1]):
            before = text[at - 1]
            is_cut = (text[at] == _SPACE) & (before > _SPACE)
            if before >= 0x80 and is_cut:
                is_cut = not _may_be_blank(text, at - 1)
            # Writing every time spares a branch that could not be predicted.
            cuts[count] = at
            count += is_cut
    first_words[-1], cuts[count] = count, offsets[-1]
    return count
