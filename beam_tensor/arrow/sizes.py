"""How many bytes rows hold. Sizes follow from values and types alone, so they do not depend on how rows are cut."""

from itertools import accumulate

import numpy as np
import pyarrow as pa

from beam_tensor.arrow.layouts import as_entries, value_indices
from beam_tensor.arrow.limits import MAX_ROW_BYTES, format_bytes
from beam_tensor.arrow.ragged import Indices, as_ragged, lengths_of, offsets_of, sum_runs
from beam_tensor.arrow.schemas import is_encoded, is_ragged, is_sequence
from beam_tensor.errors import RowError

_OFFSET_BYTES = 4
TEXTS = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
_TEXT_VIEWS = (pa.string_view(), pa.binary_view())
# Every stage asks for the size of every column, so the commonest types are looked up.
_COMMON_BYTES = {type.id: type.byte_width for type in (pa.int32(), pa.int64(), pa.float32(), pa.float64())}
_COMMON_BYTES |= {type.id: _OFFSET_BYTES for type in TEXTS}


def fixed_bytes(type: pa.DataType) -> int:
    """Return the bytes that every value of a type takes, which is all of them unless it holds text or ragged lists."""
    if (size := _COMMON_BYTES.get(type.id)) is not None:
        return size
    if isinstance(type, pa.BaseExtensionType):
        return fixed_bytes(type.storage_type)
    if is_encoded(type):
        return fixed_bytes(type.value_type)
    if pa.types.is_fixed_size_list(type):
        return int(type.list_size) * fixed_bytes(type.value_type)
    if pa.types.is_struct(type):
        return sum(fixed_bytes(field.type) for field in type)
    try:
        return max(1, int(type.bit_width) // 8)
    except ValueError:  # Arrow's way to say that a type has no fixed width
        return _OFFSET_BYTES


def fixed_row_bytes(schema: pa.Schema) -> int:
    return sum(map(fixed_bytes, schema.types))


def rows_vary(schema: pa.Schema) -> bool:
    return any(_varies(field.type) for field in schema)


def row_bytes(table: pa.Table) -> Indices:
    """Return the size of each row, as it is once dictionaries, runs and views are decoded."""
    sizes = np.full(table.num_rows, fixed_row_bytes(table.schema), np.int64)
    for column in table.columns:
        if table.num_rows and _varies(column.type):
            for start, part in zip(accumulate(map(len, column.chunks), initial=0), column.chunks, strict=False):
                _add_bytes(part, sizes[start : start + len(part)])
    return sizes


def _add_bytes(array: pa.Array, sizes: Indices) -> None:
    type = array.type
    is_encoded_text = pa.types.is_dictionary(type) and type.value_type in TEXTS
    if is_encoded_text and len(values := array.dictionary) and not values.null_count:
        # These load Numba, which a trainer that only reads an output does without.
        from beam_tensor.arrow.dictionaries import indices_of
        from beam_tensor.kernels.dictionaries import add_lengths

        add_lengths(_text_offsets(values), indices_of(array), sizes)
    else:
        sizes += _text_bytes(array) if type in TEXTS else _varying_bytes(array)


def check_row_bytes(sizes: Indices, mend: str = "Split that row, or leave its largest column out.") -> Indices:
    if len(sizes) and sizes.max() > MAX_ROW_BYTES:
        problem = f"One row takes {format_bytes(sizes.max())}, above the limit of {format_bytes(MAX_ROW_BYTES)}"
        raise RowError(int(sizes.argmax()), problem, mend)
    return sizes


def _varies(type: pa.DataType) -> bool:
    if type.id in _COMMON_BYTES:
        return type in TEXTS
    if isinstance(type, pa.BaseExtensionType):
        return _varies(type.storage_type)
    if is_encoded(type):
        return _varies(type.value_type)
    if is_ragged(type) or pa.types.is_map(type) or type in TEXTS + _TEXT_VIEWS:
        return True
    return not pa.types.is_union(type) and any(_varies(type.field(index).type) for index in range(type.num_fields))


def _varying_bytes(array: pa.Array) -> Indices:
    type = array.type
    if isinstance(type, pa.BaseExtensionType):
        return _varying_bytes(array.storage)
    if is_encoded(type):
        values, indices = value_indices(array)
        return np.append(_varying_bytes(values), 0)[indices.cast(pa.int64()).fill_null(-1).to_numpy()]
    if pa.types.is_map(type):
        return _varying_bytes(as_entries(array))
    if pa.types.is_struct(type):
        children = (array.field(index) for index, field in enumerate(type) if _varies(field.type))
        return _unless_null(array, np.sum([_varying_bytes(child) for child in children], axis=0))
    if type in _TEXT_VIEWS:
        # A view is four int32, of which the first is its length. Arrow has no function that gives it.
        views = np.frombuffer(array.buffers()[1] or b"", np.int32, 4 * (array.offset + len(array)))
        return _unless_null(array, views[4 * array.offset :: 4].astype(np.int64))
    if not is_sequence(type):
        return _text_bytes(array).astype(np.int64)
    lengths = lengths_of(array)
    sizes = lengths * (fixed_bytes(type.value_type) if is_ragged(type) else 0)
    if not _varies(type.value_type):
        return sizes
    if isinstance(array, pa.ListViewArray | pa.LargeListViewArray):  # may share items, so is not flattened
        ends, starts = offsets_of(_varying_bytes(array.values)), array.offsets.to_numpy() * (lengths > 0)
        return sizes + ends[starts + lengths] - ends[starts]
    return sizes + sum_runs(_varying_bytes(as_ragged(array).items), lengths)


def _text_bytes(array: pa.Array) -> np.ndarray:
    if not len(array):
        return np.zeros(0, np.int64)
    return _unless_null(array, np.diff(_text_offsets(array)))


def _text_offsets(array: pa.Array) -> np.ndarray:
    dtype = np.int32 if array.type in (pa.string(), pa.binary()) else np.int64
    return np.frombuffer(array.buffers()[1], dtype, array.offset + len(array) + 1)[array.offset :]


def _unless_null(array: pa.Array, sizes: Indices) -> Indices:
    return sizes * array.is_valid().to_numpy(zero_copy_only=False) if array.null_count else sizes
