"""What each character is to the kernels that find words. Python's `unicodedata` is asked only about those in use."""

import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from beam_tensor.kernels import words as kernels

# Scripts that are written without spaces, and emoji.
_UNSPACED = (
    (0x0E00, 0x0FFF),  # Thai, Lao and Tibetan
    (0x1000, 0x109F),  # Myanmar
    (0x1780, 0x17FF),  # Khmer
    (0x2600, 0x27BF),  # pictographs
    (0x2E80, 0x312F),  # radicals, kana and Bopomofo
    (0x31F0, 0x9FFF),  # Han
    (0xA000, 0xA4CF),  # Yi
    (0xF900, 0xFAFF),  # Han
    (0xFF66, 0xFF9D),  # narrow kana
    (0x1F000, 0x1FAFF),  # emoji
    (0x20000, 0x3FFFF),  # Han
)
_APOSTROPHES = "'\u2019\u02bc"
_BULLETS = "-*\u2013•‣⁃∙·▪▫■□●○◦▶►◆"  # noqa: RUF001
_ZERO_WIDTH_SPACE = "\u200b"

_kinds = np.zeros(kernels.CODE_POINTS, np.uint8)
_factors, _terms = np.zeros(kernels.CODE_POINTS, np.uint64), np.zeros(kernels.CODE_POINTS, np.uint64)


def scan(kernel: Callable[..., None], texts: pa.LargeStringArray, *outputs: Any) -> None:
    """Run one of the kernels of `kernels/words.py` on texts without nulls."""
    offsets = np.frombuffer(texts.buffers()[1], np.int64, len(texts) + 1, texts.offset * 8).copy()
    data = np.frombuffer(texts.buffers()[2] or b"", np.uint8)
    data.flags.writeable = False  # or the kernel would be compiled for both kinds of buffer
    while True:
        pages = np.zeros(kernels.CODE_POINTS >> kernels.PAGE_BITS, np.uint8)
        kernel(data, offsets, _kinds, _factors, _terms, pages, *outputs)
        if not pages.any():
            return
        for page in np.flatnonzero(pages).tolist():
            _learn(page)


def _learn(page: int) -> None:
    """Threads may do this at once: they write the same values, and a character's kind last."""
    for code in range(page << kernels.PAGE_BITS, page + 1 << kernels.PAGE_BITS):
        character = chr(code)
        if (kind := _kind_of(character)) >= kernels.MARK:
            # Taken apart, a ligature or an accented letter hashes as its parts do when they are written in turn.
            parts = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold())
            factor, term = 1, 0
            for part in parts:
                factor, term = factor * kernels.FACTOR % 2**64, (term * kernels.FACTOR + ord(part)) % 2**64
            _factors[code], _terms[code] = factor, term
        _kinds[code] = kind | kernels.ALPHABETIC * character.isalpha() | kernels.BULLET * (character in _BULLETS)


def _kind_of(character: str) -> int:
    category = unicodedata.category(character)
    if character.isspace() or character == _ZERO_WIDTH_SPACE:
        return kernels.SPACE
    if character in _APOSTROPHES or category == "Cf":
        return kernels.IGNORED
    if category[0] == "M":
        return kernels.MARK
    is_unspaced = any(first <= ord(character) <= last for first, last in _UNSPACED)
    # A character that this Python's Unicode does not have yet is most likely a letter or an emoji.
    if category[0] in "LN" or category in ("Cn", "Co") or (category == "So" and is_unspaced):
        return kernels.ALONE if is_unspaced else kernels.LETTER
    return kernels.PUNCTUATION


_learn(0)
