"""A column as its innermost values, for the steps that replace them one for one and leave its shape alone."""

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from beam_tensor.arguments import require_columns
from beam_tensor.arrow.ragged import as_lists, as_ragged, combined, null_mask, offsets_of
from beam_tensor.arrow.schemas import is_sequence, ragged_levels
from beam_tensor.arrow.sequences import Sequences
from beam_tensor.chunks import marks
from beam_tensor.chunks.accounting import Mask
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.items import items_by_row
from beam_tensor.errors import TensorError

_PLAIN = (pa.DataType, pa.DictionaryType)


@dataclass(frozen=True)
class Cells(Sequences):
    """All of a column's list levels, of which a scalar has none. `items` are the values below them, null or not."""

    # False in padding, filler rows and null tensors, and in the rows that were not asked for. None if there are none.
    real: Mask | None = None

    @property
    def features(self) -> int:
        """The values in one item: in a frame, or in a row's tensor."""
        levels = 1 if marks.has_padding(self.field) else ragged_levels(self.lists[0].type) if self.lists else 0
        return math.prod(lists.type.list_size for lists in self.lists[levels:])

    def real_values(self) -> Mask | None:
        """Like `real`, but false for nulls too."""
        return _both(self.real, np.asarray(self.items.is_valid()) if self.items.null_count else None)

    def row_of_value(self, index: int) -> int:
        return self.row_of(len(self.lengths), int(index))

    def nest(self, values: pa.Array) -> pa.Array:
        """Return the column with other values."""
        for lists, lengths in zip(reversed(self.lists), reversed(self.lengths), strict=True):
            item, nulls = lists.type.value_field.with_type(values.type), null_mask(lists)
            if pa.types.is_fixed_size_list(lists.type):
                values = pa.FixedSizeListArray.from_arrays(
                    values, type=pa.list_(item, lists.type.list_size), mask=nulls
                )
                continue
            values = as_lists(
                values, lengths, (pa.large_list if pa.types.is_large_list(lists.type) else pa.list_)(item)
            )
            if nulls is not None:
                values = type(values).from_arrays(values.offsets, values.values, values.type, mask=nulls)
        if isinstance(tensor := self.field.type, pa.FixedShapeTensorType):
            type_ = pa.fixed_shape_tensor(values.type.value_type, tensor.shape, tensor.dim_names, tensor.permutation)
            return pa.ExtensionArray.from_storage(type_, values.cast(type_.storage_type))
        return values


def open_cells(step: str, chunk: Chunk, name: str, rows: Mask | None = None) -> Cells:
    """Open a column. If `rows` are given, only their cells are real."""
    require_columns(step, [name], chunk.table.schema.names)
    _refuse_bookkeeping(step, chunk.table.schema, name)
    field, array = chunk.table.field(name), _storage(combined(chunk.table.column(name)))
    real, lists, lengths = _both(rows, real_rows(chunk)), [], list[np.ndarray]()
    while is_sequence(array.type):
        lists.append(array)
        if pa.types.is_fixed_size_list(array.type):  # a null one has its cells too
            real, size = _both(real, np.asarray(array.is_valid()) if array.null_count else None), array.type.list_size
            array, level = array.values.slice(array.offset * size, len(array) * size), np.full(len(array), size)
        else:
            array, level = as_ragged(array)
        real = None if real is None else np.repeat(real, level)
        if not lengths and marks.has_padding(field):
            real = _both(real, _unpadded(step, chunk, field, level))
        array = _storage(array)
        lengths.append(level)
    return Cells(field, lengths, lists, array, real)


def real_rows(chunk: Chunk) -> Mask | None:
    if not marks.has_row_mask(chunk.table.schema):
        return None
    return np.asarray(combined(chunk.table.column(marks.ROW_MASK)).fill_null(1)) != 0


def _refuse_bookkeeping(step: str, schema: pa.Schema, name: str) -> None:
    is_row_mask = name == marks.ROW_MASK and marks.has_row_mask(schema)
    # This runs for each of many columns, so those of plain values, which cannot be padded, are passed over at once.
    lists = (schema.field(index) for index, type in enumerate(schema.types) if type.__class__ not in _PLAIN)
    if is_row_mask or any(name in (*marks.length_columns(f), marks.mark_of(f, marks.SEGMENTS)) for f in lists):
        raise TensorError(
            f"{step}: column {name!r} tells real items from padding, so it must keep its values. "
            "Copy it to another name with Compute, and use the copy."
        )


def _unpadded(step: str, chunk: Chunk, field: pa.Field, widths: np.ndarray) -> Mask:
    items = items_by_row(chunk.table, field.name, chunk.lengths)
    if items is None or int(marks.mark_of(field, marks.LEVELS) or 1) > 1:
        why = "without its lengths" if items is None else "at several levels"
        raise TensorError(f"{step}: column {field.name!r} is padded {why}. Put {step} before Pad or Pack.")
    places = np.arange(widths.sum()) - np.repeat(offsets_of(widths)[:-1], widths)
    if marks.mark_of(field, marks.SIDE) == "left":
        return np.asarray(places >= np.repeat(widths - items, widths))
    return np.asarray(places < np.repeat(items, widths))


def _storage(array: pa.Array) -> pa.Array:
    return array.storage if isinstance(array.type, pa.BaseExtensionType) else array


def _both(first: Mask | None, second: Mask | None) -> Mask | None:
    return first if second is None else second if first is None else first & second
