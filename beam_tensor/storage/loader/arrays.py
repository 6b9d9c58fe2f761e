"""Rows of an Arrow table as NumPy arrays."""

from collections import Counter
from collections.abc import Iterable, Iterator, MutableMapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from beam_tensor.arrow.bfloat16 import as_bfloat16, is_bfloat16
from beam_tensor.arrow.layouts import as_entries, safe_to_take
from beam_tensor.arrow.ragged import Indices, as_ragged, combined, offsets_of
from beam_tensor.arrow.schemas import is_ragged, is_sequence, ragged_levels
from beam_tensor.chunks import marks
from beam_tensor.errors import TensorError

Arrays = dict[str, NDArray[Any]]
Batch = MutableMapping[str, Any]

REPLACE_NULLS = "In the job, Fill(missing_only=True) replaces null rows, and Compute with `coalesce` null items."


class Column(NamedTuple):
    name: str
    bfloat16: bool = False
    padded_by_batch: bool = False  # other lists stay ragged, even in a batch where they are equal by chance
    masked: bool = False  # whether a null among numbers gives a masked array. Otherwise it is an error


class DecodedRows:
    """A table from which batches are cut. Tensors of one shape are viewed once, so a batch of them is only a slice."""

    def __init__(self, table: pa.Table, columns: Sequence[Column] | None = None) -> None:
        columns = columns or choose_columns(table.schema, table.schema.names)
        names = [column.name for column in columns]
        self.table = table if names == table.column_names else table.select(names)
        self.num_rows = table.num_rows
        self._columns: list[tuple[Column, pa.Array, NDArray[Any] | None]] = []
        for column, array in zip(columns, map(combined, self.table.columns), strict=True):
            view = _tensor_view(array)
            view = as_bfloat16(view) if column.bfloat16 and view is not None else view
            self._columns.append((column, array, view))

    @property
    def nbytes(self) -> int:
        return int(self.table.nbytes)

    def rows(self, begin: int, end: int) -> Arrays:
        arrays: Arrays = {}
        for column, array, view in self._columns:
            if view is None:
                arrays.update(_convert(column, column.name, array.slice(begin, end - begin)))
            else:
                arrays[column.name] = view[begin:end]
        return arrays


class DecodedTensors:
    """Like `DecodedRows`, for tensors that were decoded straight into arrays."""

    def __init__(self, arrays: Arrays, columns: Sequence[Column], schema: pa.Schema) -> None:
        self._arrays, self._columns, self._schema = arrays, columns, schema
        self.num_rows = len(arrays[columns[0].name])

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self._arrays.values())

    @property
    def table(self) -> pa.Table:
        schema = pa.schema(map(self._schema.field, self._arrays))
        return pa.table([_nested(self._arrays[field.name].reshape(-1), field.type) for field in schema], schema=schema)

    def rows(self, begin: int, end: int) -> Arrays:
        rows = ((column, self._arrays[column.name][begin:end]) for column in self._columns)
        return {column.name: as_bfloat16(array) if column.bfloat16 else array for column, array in rows}


def _nested(values: NDArray[Any], type: pa.DataType) -> pa.Array:
    if not pa.types.is_fixed_size_list(type):
        return pa.Array.from_buffers(type, len(values), [None, pa.py_buffer(values)])
    return pa.FixedSizeListArray.from_arrays(_nested(values, type.value_type), type=type)


def choose_columns(schema: pa.Schema, names: Sequence[str], *, masked: bool = False) -> list[Column]:
    padded = {field.name for field in schema if _is_padded_by_batch(field)}
    if padded:  # their masks, positions and inner lengths
        derived = (field for field in schema if marks.mark_of(field, marks.DERIVED) and is_ragged(field.type))
        padded |= {field.name for field in derived if not field.type.value_field.nullable}
    return [Column(name, is_bfloat16(schema.field(name)), name in padded, masked) for name in names]


def check_array_names(fields: Iterable[pa.Field]) -> None:
    """Refuse columns among which a struct's `column.field` would hide another."""
    leaves = Counter(leaf for f in fields for leaf, _ in _convert(Column(f.name), f.name, pa.nulls(0, f.type)))
    if repeated := [leaf for leaf, count in leaves.items() if count > 1]:
        mend = "Rename one with Select in the job, or leave it out of the `columns` of open_dataset."
        raise TensorError(f"In a batch, two arrays would be named {repeated[0]!r}. {mend}")


def gives_numbers(column: Column, type: pa.DataType) -> bool:
    """Tell whether any of a column's arrays holds something other than objects."""
    return any(values.dtype != object for _, values in _convert(column, column.name, pa.nulls(0, type)))


def _is_padded_by_batch(field: pa.Field) -> bool:
    levels = marks.mark_of(field, marks.LEVELS)
    return levels is not None and ragged_levels(field.type) == int(levels)


def _tensor_view(array: pa.Array) -> NDArray[Any] | None:
    shape = [len(array)]
    while not array.null_count and isinstance(type := array.type, pa.FixedSizeListType):
        shape.append(size := type.list_size)
        array = array.values.slice(array.offset * size, len(array) * size)
    return None if array.null_count or not _is_number(array.type) else array.to_numpy().reshape(shape)


def _is_number(type: pa.DataType) -> bool:
    return bool(pa.types.is_integer(type) or pa.types.is_floating(type))


def _convert(column: Column, name: str, array: pa.Array) -> Iterator[tuple[str, NDArray[Any]]]:
    """Yield an array for each leaf of a column's type, with one entry along its first axis for each of `array`."""
    type = array.type
    if isinstance(type, pa.BaseExtensionType):
        for leaf, values in _convert(column, name, array.storage):
            yield leaf, _shaped(values, type) if isinstance(type, pa.FixedShapeTensorType) else values
    elif pa.types.is_struct(type):
        for field, child in zip(type, array.flatten(), strict=True):
            yield from _convert(column, f"{name}.{field.name}", child)
    elif pa.types.is_map(type):
        yield from _convert(column, name, as_entries(array))
    elif array.null_count and not pa.types.is_null(type):
        for leaf, values in _convert(column, name, safe_to_take(array).drop_null()):
            if values.dtype != object and not column.masked:
                raise TensorError(
                    f"{leaf!r} has nulls, which an array of numbers cannot hold. {REPLACE_NULLS} "
                    'Or leave the column out, or set `nulls` to "mask" to get masked arrays.'
                )
            yield leaf, _spread(values, array.is_valid().to_numpy(zero_copy_only=False))
    elif is_sequence(type):
        items, lengths = as_ragged(array)
        width = _common_width(column, lengths) if is_ragged(type) else type.list_size
        for leaf, values in _convert(column, name, items):
            yield (
                leaf,
                _split(values, lengths) if width is None else values.reshape(len(array), width, *values.shape[1:]),
            )
    elif pa.types.is_union(type):
        yield name, np.fromiter(array.to_pylist(), object, len(array))
    else:
        values = array.to_numpy(zero_copy_only=False)
        yield name, as_bfloat16(values) if column.bfloat16 else values


def _common_width(column: Column, lengths: Indices) -> int | None:
    width = int(lengths.max(initial=0))
    return width if column.padded_by_batch and (lengths == width).all() else None


def _split(values: NDArray[Any], lengths: Indices) -> NDArray[Any]:
    runs = (values[begin:end] for begin, end in pairwise(offsets_of(lengths).tolist()))
    return np.fromiter(runs, object, len(lengths))


def _spread(values: NDArray[Any], present: NDArray[np.bool_]) -> NDArray[Any]:
    """Put nulls back: None among objects, and otherwise masked zeros, since NaN would change an integer's type."""
    shape = (len(present), *values.shape[1:])
    out = np.full(shape, None) if values.dtype == object else np.ma.array(np.zeros(shape, values.dtype), mask=True)
    out[present] = values
    return out


def _shaped(values: NDArray[Any], type: pa.FixedShapeTensorType) -> NDArray[Any]:
    axes = type.permutation or range(len(type.shape))
    return values.reshape(len(values), *type.shape).transpose(0, *(axis + 1 for axis in axes))
