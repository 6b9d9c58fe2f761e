"""Loops over dictionary-encoded text. A negative index stands for a null."""

import numpy as np
from numpy.typing import NDArray

from beam_tensor.kernels.jit import kernel

Bytes = NDArray[np.uint8]
Codes = NDArray[np.int32]
_u = np.uint64


@kernel
def split_plain(page: Bytes, offsets: NDArray[np.int64], data: Bytes) -> bool:
    """Open Parquet's plain text, in which each value follows its length in four bytes. Tell whether it fits the page.

    `data` must be as large as the page.
    """
    at = done = offsets[0] = _u(0)
    for index in range(offsets.size - 1):
        if at + _u(4) > _u(page.size):
            return False
        size = _u(0)
        for byte in range(4):
            size |= _u(page[at + _u(byte)]) << _u(8 * byte)
        at += _u(4)
        if at + size > _u(page.size):
            return False
        for place in range(size):
            data[done + place] = page[at + place]
        at, done = at + size, done + size
        offsets[index + 1] = done
    return True


@kernel
def add_lengths(offsets: NDArray[np.integer], indices: NDArray[np.integer], sizes: NDArray[np.int64]) -> None:
    """Add to each row's size the length of the value that it points to."""
    for row in range(_u(indices.size)):
        if indices[row] >= 0:
            index = _u(indices[row])
            sizes[row] += offsets[index + _u(1)] - offsets[index]


@kernel
def measure(offsets: NDArray[np.int64], indices: Codes) -> tuple[int, int]:
    """Return the total length of the values that some rows point to, and how many of the rows are null."""
    total = nulls = 0
    for index in indices:
        if index >= 0:
            total += offsets[_u(index) + _u(1)] - offsets[_u(index)]
        else:
            nulls += 1
    return total, nulls


@kernel
def number_used(indices: Codes, size: int, first: int) -> tuple[Codes, Codes]:
    """Number from `first` those of `size` values that some row points to, and give the others -1. Also list them."""
    numbers, used, count = np.full(size, -1, np.int32), np.empty(size, np.int32), 0
    for index in indices:
        if index >= 0:
            numbers[_u(index)] = 0
    for index in range(size):
        is_used = numbers[index] == 0
        numbers[index], used[count] = first + count if is_used else -1, index
        count += is_used
    return numbers, used[:count]


@kernel
def translate(indices: NDArray[np.integer], table: Codes, of_null: int, out: NDArray[np.integer]) -> None:
    """Set `out[i]` to `table[indices[i]]`. NumPy would first copy the indices into wider ones."""
    for row in range(_u(indices.size)):
        out[row] = table[_u(indices[row])] if indices[row] >= 0 else of_null


@kernel
def count_indices(indices: NDArray[np.integer], counts: NDArray[np.int64]) -> None:
    for index in indices:
        if index >= 0:
            counts[_u(index)] += 1
