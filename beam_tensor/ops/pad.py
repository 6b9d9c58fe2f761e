"""`sequence_pad` and its inverse."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beam_tensor.kernels.ragged import copy_runs, pad_rows
from beam_tensor.ops.dtypes import resolve_dtype
from beam_tensor.ops.outputs import output_array
from beam_tensor.ops.values import cast_exactly
from beam_tensor.streams.arguments import integer, integers


def sequence_pad(
    x: ArrayLike, offsets: ArrayLike, pad_value: Any = 0, padded_length: int = -1, *, out: NDArray[Any] | None = None
) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """Put each sequence `x[offsets[i]:offsets[i + 1]]` at the start of a row, and return the rows and their lengths.

    `pad_value` is one number or one time step, shaped like `x[0]`. `padded_length` is -1 for the longest sequence; no
    sequence is ever cut.

    >>> out, length = sequence_pad([1, 2, 3, 4, 5, 6], [0, 2, 3, 6], pad_value=-1)
    >>> out
    array([[ 1,  2, -1],
           [ 3, -1, -1],
           [ 4,  5,  6]])
    >>> length
    array([2, 1, 3])
    """
    x = _numbers(x, rank=1, axes="time steps")
    step = x.shape[1:]
    padding = cast_exactly(pad_value, x.dtype)
    if padding.shape not in ((), (1,), step):
        raise ValueError(f"pad_value must be one number or a time step of shape {step}, not of shape {padding.shape}")
    offsets = _checked_offsets(offsets, len(x))
    lengths = np.diff(offsets)
    width = _width(lengths, integer("padded_length", padded_length))
    if out is None and not any(padding.tobytes()):
        # Fresh pages are zero already, so only the items need writing.
        out = np.zeros((lengths.size, width, *step), x.dtype)
        copy_runs(x, offsets[:-1], lengths, out, np.arange(lengths.size) * width)
        return out, lengths
    out = output_array(out, (lengths.size, width, *step), x.dtype)
    if np.may_share_memory(out, x):
        raise ValueError("out must not overlap x")
    pad_rows(x, offsets[:-1], lengths, np.broadcast_to(padding, out.shape[1:]), np.asarray(out))
    return out, lengths


def sequence_unpad(x: ArrayLike, length: ArrayLike) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """Stack the first `length[i]` time steps of each row `x[i]`, and return them and their offsets.

    >>> sequence_unpad([[1, 2, 0], [3, 0, 0]], [2, 1])
    (array([1, 2, 3]), array([0, 2, 3]))
    """
    x, lengths = _numbers(x, rank=2, axes="sequences and time steps"), integers("length", length)
    rows, width, *step = x.shape
    if lengths.shape != (rows,):
        raise ValueError(f"length must have one entry for each row of x, so the shape ({rows},), not {lengths.shape}")
    if (wrong := np.flatnonzero((lengths < 0) | (lengths > width))).size:
        raise ValueError(f"length[{wrong[0]}] is {lengths[wrong[0]]}, and must be from 0 to the width of x, {width}")
    offsets = np.zeros(rows + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    values = np.empty((offsets[-1], *step), x.dtype)
    copy_runs(x.reshape(rows * width, *step), np.arange(rows) * width, lengths, values, offsets[:-1])
    return values, offsets


def _numbers(x: ArrayLike, rank: int, axes: str) -> NDArray[Any]:
    array = np.asarray(x)
    resolve_dtype(array.dtype)
    if array.ndim < rank:
        raise ValueError(f"x must have rank {rank} or more, with its {axes} first, not the shape {array.shape}")
    return array


def _checked_offsets(given: ArrayLike, steps: int) -> NDArray[np.int64]:
    offsets = integers("offsets", given)
    if offsets.ndim != 1 or offsets.size == 0:
        raise ValueError(f"offsets must be one flat list such as [0, 2, 5], not of shape {offsets.shape}")
    if offsets[0] != 0:
        raise ValueError(f"offsets must start at 0, not {offsets[0]}; for lengths, pass 0 and then their running sums")
    if (falls := np.flatnonzero(offsets[1:] < offsets[:-1])).size:
        at = falls[0] + 1
        raise ValueError(f"offsets must never fall, but offsets[{at}] is {offsets[at]}, after {offsets[at - 1]}")
    if offsets[-1] != steps:
        raise ValueError(f"offsets must end at the number of time steps in x, {steps}, not {offsets[-1]}")
    return offsets


def _width(lengths: NDArray[np.int64], padded_length: int) -> int:
    longest = int(lengths.max(initial=0))
    if padded_length == -1:
        return longest
    if padded_length < longest:
        raise ValueError(f"padded_length must be -1 or at least the longest length, {longest}, not {padded_length}")
    return padded_length
