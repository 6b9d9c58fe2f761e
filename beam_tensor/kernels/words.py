"""Cutting UTF-8 text into words, each of which stands for itself as a 64-bit hash.

Tables by code point say what kind each character is, and how it changes its word's hash: `hash * factor + term`.
They are filled a page at a time, so a kernel that meets an unknown character notes its page, and is run again.
"""

import numpy as np
from numpy.typing import NDArray

from beam_tensor.kernels.hashing import Words
from beam_tensor.kernels.jit import inline, kernel

Bytes = NDArray[np.uint8]
Integers = NDArray[np.int64]

# The low bits of a kind. An `ALONE` character is a word by itself, and a `MARK`, such as an accent, joins any word.
UNKNOWN, SPACE, PUNCTUATION, IGNORED, MARK, LETTER, ALONE = range(7)
KIND_BITS = 7
# The flags above them.
ALPHABETIC, BULLET = 8, 16
PAGE_BITS = 8
CODE_POINTS = 0x110000
FACTOR = 0x9E3779B97F4A7C15

# What `scan_lines` gives for each word, for each line, and for each text, whose words and lines are running totals.
WORD_CHARACTERS, WORD_IS_ALPHABETIC = range(2)
LINE_CHARACTERS, LINE_OPENS_PARAGRAPH, LINE_HAS_BULLET, LINE_HAS_ELLIPSIS = range(4)
TEXT_WORDS, TEXT_LINES, TEXT_HASH_SIGNS, TEXT_ELLIPSES = range(4)
_NEWLINE, _HASH_SIGN, _DOT, _ELLIPSIS = map(ord, "\n#.…")


@inline
def _mix(word: np.uint64) -> np.uint64:
    word = (word ^ (word >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
    return word ^ (word >> np.uint64(29))


@inline
def _decode(data: Bytes, at: int, end: int) -> tuple[np.uint64, int]:
    """Return the code point at a place, and the next place. Bytes that are not UTF-8 give some code point too."""
    code = np.int64(data[np.uint64(at)])
    if code < 0xC0:
        return np.uint64(code), at + 1
    size = 2 if code < 0xE0 else 3 if code < 0xF0 else 4
    code &= 0x7F >> size
    for following in range(at + 1, min(at + size, end)):
        code = code << 6 | data[np.uint64(following)] & 0x3F
    return np.uint64(code if code < CODE_POINTS else CODE_POINTS - 1), min(at + size, end)


@kernel
def hash_words(
    data: Bytes, offsets: Integers, kinds: Bytes, factors: Words, terms: Words, pages: Bytes, out: Words, ends: Integers
) -> None:
    """Write the words that spaces and punctuation separate, and where each text's end. `out` has a place per byte."""
    count = 0
    for text in range(ends.size):
        at, end, word, previous = offsets[text], offsets[text + 1], np.uint64(0), SPACE
        while at < end:
            code, at = _decode(data, at, end)
            kind = kinds[code] & KIND_BITS
            if kind == LETTER and previous != ALONE:
                word, previous = word * factors[code] + terms[code], LETTER
            elif kind == MARK:
                word = word * factors[code] + terms[code] if previous >= LETTER else word
            elif kind == UNKNOWN:
                pages[code >> np.uint64(PAGE_BITS)] = 1
            elif kind != IGNORED:
                if previous >= LETTER:
                    out[np.uint64(count)] = _mix(word)
                    count += 1
                word, previous = terms[code], kind
        if previous >= LETTER:
            out[count] = _mix(word)
            count += 1
        ends[text] = count


@kernel
def scan_lines(
    data: Bytes,
    offsets: Integers,
    kinds: Bytes,
    factors: Words,
    terms: Words,
    pages: Bytes,
    word_hashes: Words,
    words: NDArray[np.int32],
    line_hashes: Words,
    lines: NDArray[np.int32],
    texts: Integers,
) -> None:
    """Describe the words that spaces separate, and the lines that are not blank. Spaces are no part of either."""
    word_count = line_count = 0
    for text in range(texts.shape[0]):
        at, end = offsets[text], offsets[text + 1]
        hash_signs = ellipses = dots = length = line_length = flags = 0
        word, spelling, line = np.uint64(0), np.uint64(0), np.uint64(0)
        previous, opens_paragraph, has_bullet, has_ellipsis = SPACE, True, False, False
        while at <= end:
            code, at = _decode(data, at, end) if at < end else (np.uint64(_NEWLINE), end + 1)
            kind = kinds[code] & KIND_BITS
            is_boundary = kind >= LETTER and previous >= LETTER and (kind == ALONE or previous == ALONE)
            if length and (kind == SPACE or is_boundary):
                # A word that is all punctuation is compared as it is spelt.
                word_hashes[word_count] = _mix(word if previous >= LETTER else ~spelling)
                words[word_count, WORD_CHARACTERS] = length
                words[word_count, WORD_IS_ALPHABETIC] = flags & ALPHABETIC != 0
                line = _mix(line + spelling) + np.uint64(FACTOR)
                word_count, line_length = word_count + 1, line_length + length
                word, spelling, length, flags, previous = np.uint64(0), np.uint64(0), 0, 0, SPACE
            if kind == SPACE:
                dots = 0
                if code == _NEWLINE:
                    if line_length:
                        line_hashes[line_count] = line
                        lines[line_count, LINE_CHARACTERS] = line_length
                        lines[line_count, LINE_OPENS_PARAGRAPH] = opens_paragraph
                        lines[line_count, LINE_HAS_BULLET] = has_bullet
                        lines[line_count, LINE_HAS_ELLIPSIS] = has_ellipsis
                        line_count += 1
                    line, line_length, opens_paragraph = np.uint64(0), 0, line_length == 0
                continue
            if not (length or line_length):
                has_bullet = kinds[code] & BULLET != 0
            spelling = spelling * np.uint64(FACTOR) + code + np.uint64(1)
            length, flags = length + 1, flags | kinds[code]
            if kind >= MARK:
                word, dots, has_ellipsis = word * factors[code] + terms[code], 0, False
                previous = previous if kind == MARK else kind
            elif kind == UNKNOWN:
                pages[code >> np.uint64(PAGE_BITS)] = 1
            else:
                dots = dots + 1 if code == _DOT else 0
                hash_signs += code == _HASH_SIGN
                ellipses += code == _ELLIPSIS or (dots > 0 and dots % 3 == 0)
                has_ellipsis = code == _ELLIPSIS or dots >= 3
        texts[text, TEXT_WORDS], texts[text, TEXT_LINES] = word_count, line_count
        texts[text, TEXT_HASH_SIGNS], texts[text, TEXT_ELLIPSES] = hash_signs, ellipses
