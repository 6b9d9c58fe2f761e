"""Cutting rows of tokens to a length, and putting the tokenizer's own tokens around them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beam_tensor.arrow.ragged import Indices, offsets_of


def pair_lengths(first: Indices, second: Indices, room: int) -> tuple[Indices, Indices]:
    """Share the room as `tokenizers` does: the longer text is cut first, and it gets the odd token."""
    shorter, is_first_longer = np.minimum(np.minimum(first, second), room // 2), first > second
    longer = np.minimum(np.maximum(first, second), room - shorter)
    return np.where(is_first_longer, longer, shorter), np.where(is_first_longer, shorter, longer)


def kept_items(lengths: Indices, kept: Indices, from_end: bool) -> NDArray[np.bool_]:
    """Mark the first `kept` items of each row, or the last."""
    runs = np.column_stack([lengths - kept, kept] if from_end else [kept, lengths - kept])
    return np.repeat(np.tile([not from_end, from_end], len(lengths)), runs.ravel())


def side_by_side(parts: Sequence[NDArray[Any]], lengths: Sequence[Indices]) -> NDArray[Any]:
    """Join ragged arrays row by row. Part i has `lengths[i][row]` items for each row.

    >>> side_by_side([np.array([1, 2, 3]), np.array([9, 9])], [np.array([2, 1]), np.array([1, 1])]).tolist()
    [1, 2, 9, 3, 9]
    """
    owners = np.repeat(np.tile(np.arange(len(parts), dtype=np.int8), len(lengths[0])), np.column_stack(lengths).ravel())
    joined = np.empty(len(owners), np.result_type(*parts))
    for index, part in enumerate(parts):
        if len(part):
            joined[owners == index] = part
    return joined


def ends_in(ids: NDArray[np.int32], lengths: Indices, id: int) -> NDArray[np.bool_]:
    """Tell for each row whether its last token is this one."""
    ends, filled = np.zeros(len(lengths), bool), np.flatnonzero(lengths)
    ends[filled] = ids[offsets_of(lengths)[filled + 1] - 1] == id
    return ends
