"""How many bytes rows hold. Sizes follow from values and types alone, so they do not depend on how rows are cut."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_tensor.errors import RowError
from beam_tensor.tables.chunk import Indices
from beam_tensor.tables.limits import MAX_ROW_BYTES, format_bytes
from beam_tensor.tables.ragged import as_ragged, lengths_of, sum_runs
from beam_tensor.tables.schemas import is_ragged, is_sequence

_OFFSET_BYTES = 4
_TEXTS = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def fixed_bytes(type: pa.DataType) -> int:
    """Return the bytes that every value of a type takes, which is all of them unless it holds text or ragged lists."""
    if isinstance(type, pa.BaseExtensionType):
        return fixed_bytes(type.storage_type)
    if pa.types.is_fixed_size_list(type):
        return int(type.list_size) * fixed_bytes(type.value_type)
    if pa.types.is_struct(type):
        return sum(fixed_bytes(field.type) for field in type)
    try:
        return max(1, int(type.bit_width) // 8)
    except ValueError:  # Arrow's way to say that a type has no fixed width
        return _OFFSET_BYTES


def fixed_row_bytes(schema: pa.Schema) -> int:
    return sum(fixed_bytes(field.type) for field in schema)


def rows_vary(schema: pa.Schema) -> bool:
    return any(_varies(field.type) for field in schema)


def row_bytes(table: pa.Table) -> Indices:
    """Return the size of each row of a plain table."""
    sizes = np.full(table.num_rows, fixed_row_bytes(table.schema), np.int64)
    for column in table.columns:
        if table.num_rows and _varies(column.type):
            sizes += np.concatenate([_varying_bytes(part) for part in column.chunks])
    return sizes


def check_row_bytes(sizes: Indices, mend: str = "Split that row, or leave its largest column out.") -> Indices:
    if len(sizes) and sizes.max() > MAX_ROW_BYTES:
        problem = f"One row takes {format_bytes(sizes.max())}, above the limit of {format_bytes(MAX_ROW_BYTES)}"
        raise RowError(int(sizes.argmax()), problem, mend)
    return sizes


def _varies(type: pa.DataType) -> bool:
    if isinstance(type, pa.BaseExtensionType):
        return _varies(type.storage_type)
    if is_ragged(type) or pa.types.is_map(type) or type in _TEXTS:
        return True
    return not pa.types.is_union(type) and any(_varies(type.field(index).type) for index in range(type.num_fields))


def _varying_bytes(array: pa.Array) -> Indices:
    type = array.type
    if isinstance(type, pa.BaseExtensionType):
        return _varying_bytes(array.storage)
    if pa.types.is_map(type):
        return _varying_bytes(array.view(pa.list_(type.field(0))))
    if pa.types.is_struct(type):
        sizes: Indices = np.sum([_varying_bytes(child) for child in array.flatten() if _varies(child.type)], axis=0)
        return sizes
    if not is_sequence(type):
        return np.asarray(pc.binary_length(array).fill_null(0), np.int64)
    sizes = lengths_of(array) * (fixed_bytes(type.value_type) if is_ragged(type) else 0)
    if _varies(type.value_type):
        items, lengths = as_ragged(array)
        sizes += sum_runs(_varying_bytes(items), lengths)
    return sizes
