"""Exact sums of float64 values and of their squares, in Kulisch's long accumulators.

A sum is a whole number of units of 2**-SCALE, or of their square, held in digits of 32 bits. Adding integers is
associative, so no order or grouping of the values changes a bit of it.
"""

from typing import Any

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from beam_tensor.kernels.jit import inline, kernel

SCALE = 1074
# Room for the 2098 bits that float64 spans, or twice that, and for the carries of 2**64 values.
_DIGITS, _SQUARE_DIGITS = 68, 136
_HALF, _LOW = uint64(32), uint64(0xFFFFFFFF)
_FEATURES_AT_ONCE = 128
# The squares of this many mantissas of float32 fit in a word.
_SINGLES_AT_ONCE = 1 << 16


def exact_sums(values: NDArray[Any], counted: NDArray[np.bool_] | None) -> list[tuple[int, int]]:
    """Return the sum and the sum of squares of each column of a matrix of finite numbers, with under 2**29 rows.

    >>> [(total, _)] = exact_sums(np.array([[1e30], [3.0], [-1e30]]), None)
    >>> total / 2**SCALE
    3.0
    """
    sums = []
    for first in range(0, values.shape[1], _FEATURES_AT_ONCE):
        digits = np.zeros((min(_FEATURES_AT_ONCE, values.shape[1] - first), 2 * _DIGITS + _SQUARE_DIGITS), uint64)
        if values.dtype == np.float32 and values.shape[1] == 1 and counted is None:
            _accumulate_singles(values[:, 0].view(np.uint32), digits)
        else:
            _accumulate(values, np.zeros((0, 0), bool) if counted is None else counted, first, digits)
        for feature in digits.astype("<u4"):
            parts = feature[:_DIGITS], feature[_DIGITS : 2 * _DIGITS], feature[2 * _DIGITS :]
            positive, negative, squares = (int.from_bytes(part.tobytes(), "little") for part in parts)
            sums.append((positive - negative, squares))
    return sums


@inline
def _add(digits: NDArray[uint64], feature: int, bit: uint64, word: uint64) -> None:
    at, shift = bit >> uint64(5), bit & uint64(31)
    above = word >> (_HALF - shift)
    digits[feature, at] += (word << shift) & _LOW
    digits[feature, at + uint64(1)] += above & _LOW
    digits[feature, at + uint64(2)] += above >> _HALF


@kernel
def _accumulate(values: NDArray[Any], counted: NDArray[np.bool_], first: int, digits: NDArray[uint64]) -> None:
    for row in range(values.shape[0]):
        for feature in range(digits.shape[0]):
            if counted.size and not counted[row, first + feature]:
                continue
            bits = np.float64(values[row, first + feature]).view(uint64)
            exponent, mantissa = bits >> uint64(52) & uint64(0x7FF), bits & uint64(2**52 - 1)
            if exponent:
                exponent, mantissa = exponent - uint64(1), mantissa | uint64(2**52)
            _add(digits, feature, (bits >> uint64(63)) * uint64(32 * _DIGITS) + exponent, mantissa)
            high, low, bit = (
                mantissa >> uint64(29),
                mantissa & uint64(2**29 - 1),
                uint64(64 * _DIGITS) + exponent + exponent,
            )
            _add(digits, feature, bit + uint64(58), high * high)
            if low:  # never for float32
                _add(digits, feature, bit + uint64(30), high * low)
                _add(digits, feature, bit, low * low)
    _carry(digits)


@kernel
def _accumulate_singles(words: NDArray[np.uint32], digits: NDArray[uint64]) -> None:
    """Add one column of float32. Mantissas of one sign and exponent are first summed in a word, which is quicker."""
    for start in range(0, words.size, _SINGLES_AT_ONCE):
        sums = np.zeros((512, 2), uint64)
        for word in words[start : start + _SINGLES_AT_ONCE]:
            top = uint64(word) >> uint64(23)
            mantissa = uint64(word) & uint64(2**23 - 1) | uint64((top & uint64(0xFF)) != 0) << uint64(23)
            sums[top, 0] += mantissa
            sums[top, 1] += mantissa * mantissa
        for kind in range(512):
            # The last bit of a mantissa stands for 2**(exponent - 150), and an exponent of 0 is as one of 1.
            bit = max(1, kind & 0xFF) - 150 + SCALE
            _add(digits, 0, uint64((kind >> 8) * 32 * _DIGITS + bit), sums[kind, 0])
            _add(digits, 0, uint64(64 * _DIGITS + 2 * bit), sums[kind, 1])
    _carry(digits)


@inline
def _carry(digits: NDArray[uint64]) -> None:
    for feature in range(digits.shape[0]):
        for at in range(digits.shape[1] - 1):
            digits[feature, at + 1] += digits[feature, at] >> _HALF
            digits[feature, at] &= _LOW
