"""Copying runs of items: pad, gather and scatter.

Items are opaque bytes, so each loop compiles once for every dtype and copies bits exactly. Starts and lengths count
items. Nothing is bounds-checked.
"""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from beam_tensor.kernels.jit import kernel

Bytes = NDArray[np.uint8]
Indices = NDArray[np.int64]


def pad_rows(
    values: NDArray[Any], starts: Indices, lengths: Indices, blank: NDArray[Any], out: NDArray[Any], left: bool = False
) -> None:
    """Fill each `out[i]` with `values[starts[i]:][:lengths[i]]`, and the rest of it from `blank`, a row of padding.

    `out` is C-contiguous, and no length exceeds its width. With `left`, the padding comes first.
    """
    if out.size:  # Steps are tried on no rows before a job starts, which should not wait for Numba to load a kernel.
        item = _item_bytes(values)
        _pad(_source(values), _indices(starts), _indices(lengths), item, _source(blank), left, _bytes(out))


def copy_runs(values: NDArray[Any], starts: Indices, lengths: Indices, out: NDArray[Any], places: Indices) -> None:
    """Copy `values[starts[i]:][:lengths[i]]` to `out[places[i]:]`, which is C-contiguous.

    This gathers when the places are consecutive, and scatters when the starts are.
    """
    if out.size:
        _copy(_source(values), _indices(starts), _indices(lengths), _item_bytes(values), _bytes(out), _indices(places))


def scatter_words(words: NDArray[np.unsignedinteger], places: Indices, out: NDArray[np.unsignedinteger]) -> None:
    """Set `out[places] = words`, in a third of NumPy's time."""
    if words.size:
        _scatter(read_only(words), _indices(places), out)


def _item_bytes(values: NDArray[Any]) -> int:
    return values.itemsize * int(np.prod(values.shape[1:]))


def _bytes(array: NDArray[Any]) -> Bytes:
    flat = array.reshape(-1)
    assert np.may_share_memory(flat, array) or not array.size  # a kernel must not write to a copy
    return flat.view(np.uint8)


def _source(array: NDArray[Any]) -> Bytes:
    return read_only(_bytes(np.ascontiguousarray(array)))


def _indices(array: Indices) -> Indices:
    return read_only(np.ascontiguousarray(array, np.int64))


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    # Numba compiles read-only and writable arguments separately, and Arrow's buffers are read-only.
    view = array.view()
    view.flags.writeable = False
    return view


@intrinsic
def _memcpy(typing_context: Any, target: Any, target_at: Any, source: Any, source_at: Any, size: Any) -> Any:
    # Slice assignment takes seconds to compile, and a loop over bytes is slow on short rows.
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def address(array: int) -> Any:
            data = context.make_array(signature.args[array])(context, builder, args[array]).data
            return builder.gep(data, [args[array + 1]])

        cgutils.raw_memcpy(builder, address(0), address(2), args[4], 1)
        return context.get_dummy_value()

    return types.void(target, types.intp, source, types.intp, types.intp), emit


@kernel
def _pad(values: Bytes, starts: Indices, lengths: Indices, item: int, blank: Bytes, left: bool, out: Bytes) -> None:
    width = blank.size
    for row in range(starts.size):
        used = lengths[row] * item
        begin = row * width
        _memcpy(out, begin + (width - used if left else 0), values, starts[row] * item, used)
        _memcpy(out, begin + (0 if left else used), blank, 0, width - used)


@kernel
def _copy(values: Bytes, starts: Indices, lengths: Indices, item: int, out: Bytes, places: Indices) -> None:
    for run in range(starts.size):
        _memcpy(out, places[run] * item, values, starts[run] * item, lengths[run] * item)


@kernel
def _scatter(words: NDArray[np.unsignedinteger], places: Indices, out: NDArray[np.unsignedinteger]) -> None:
    for index in range(words.size):
        out[np.uint64(places[index])] = words[index]
