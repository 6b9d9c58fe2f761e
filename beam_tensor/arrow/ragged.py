"""Arrow arrays seen as the flat NumPy buffers that kernels work on, and back."""

import math
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

Indices = NDArray[np.int64]

# Arrow gives up the GIL to allocate, and waiting to get it back costs more than the pages of a small array.
_LEAST_POOLED_BYTES = 1 << 20


class Ragged(NamedTuple):
    """The items of all rows end to end, and how many belong to each row. A null row has none."""

    items: pa.Array
    lengths: Indices


def combined(column: pa.ChunkedArray) -> pa.Array:
    if not column.num_chunks:  # combine_chunks would fail on an extension type inside a list
        return pa.nulls(0, column.type)
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def as_ragged(array: pa.Array) -> Ragged:
    """Open any kind of list array, sliced or not."""
    lengths = lengths_of(array)
    # Arrow cannot flatten to no items if an extension type lies inside them.
    return Ragged(array.flatten() if lengths.any() else array.values.slice(0, 0), lengths)


def lengths_of(array: pa.Array) -> Indices:
    if pa.types.is_fixed_size_list(array.type):
        lengths = np.full(len(array), array.type.list_size, np.int64)
    elif isinstance(array, pa.ListViewArray | pa.LargeListViewArray):
        lengths = array.sizes.fill_null(0).to_numpy().astype(np.int64)
    else:
        lengths = np.diff(array.offsets.to_numpy()).astype(np.int64) if len(array) else np.zeros(0, np.int64)
    if array.null_count:
        lengths[array.is_null().to_numpy(zero_copy_only=False)] = 0
    return lengths


def offsets_of(lengths: NDArray[Any]) -> Indices:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def sum_runs(values: NDArray[Any], lengths: Indices) -> Indices:
    """Sum each consecutive run of `values`."""
    return np.diff(offsets_of(values)[offsets_of(lengths)])


def null_mask(array: pa.Array) -> pa.BooleanArray | None:
    return array.is_null() if array.null_count else None


def item_bytes(type: pa.DataType) -> int | None:
    """Return the size of a number, a time, or a fixed-size list of those. Other types are not plain runs of bytes."""
    if pa.types.is_fixed_size_list(type):
        inner = item_bytes(type.value_type)
        return inner * type.list_size if inner and type.list_size else None
    dense = pa.types.is_primitive(type) and not (pa.types.is_boolean(type) or pa.types.is_null(type))
    return int(type.byte_width) if dense else None


def as_bytes(array: pa.Array) -> NDArray[np.uint8] | None:
    """View an array as one row of bytes per item, if it is such a run of bytes with no null at any level."""
    size, leaves = item_bytes(array.type), array
    if size is None:
        return None
    while pa.types.is_fixed_size_list(leaves.type) and not leaves.null_count:
        leaves = leaves.flatten()
    if leaves.null_count:
        return None
    if not len(array):
        return np.empty((0, size), np.uint8)
    data = np.frombuffer(leaves.buffers()[1], np.uint8, len(array) * size, leaves.offset * leaves.type.byte_width)
    return data.reshape(len(array), size)


def from_bytes(data: NDArray[Any], type: pa.DataType) -> pa.Array:
    """View C-contiguous memory as an array of `type`: the inverse of `as_bytes`."""
    if pa.types.is_fixed_size_list(type):
        return pa.FixedSizeListArray.from_arrays(from_bytes(data, type.value_type), type=type)
    return pa.Array.from_buffers(type, data.nbytes // type.byte_width, [None, pa.py_buffer(data.reshape(-1))])


def allocate(shape: tuple[int, ...], dtype: DTypeLike = np.uint8) -> NDArray[Any]:
    """Return an uninitialised array from Arrow's pool, which reuses freed pages where NumPy would fault in new ones."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < _LEAST_POOLED_BYTES:
        return np.empty(shape, dtype)
    return np.frombuffer(pa.allocate_buffer(size), dtype).reshape(shape)


def as_lists(items: pa.Array, lengths: Indices, type: pa.DataType) -> pa.Array:
    """Join items into rows of a list or large list type: the inverse of `as_ragged`."""
    if pa.types.is_large_list(type):
        return pa.LargeListArray.from_arrays(offsets_of(lengths), items, type)
    return pa.ListArray.from_arrays(pa.array(offsets_of(lengths), pa.int32()), items, type)
