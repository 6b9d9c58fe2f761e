"""Making a column of tensors, or the null rows of one, from flat values."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from beam_tensor.arguments import require_columns, require_new_column
from beam_tensor.arrow.conform import conform
from beam_tensor.arrow.elements import dtype_of, element_field
from beam_tensor.arrow.ragged import Indices, as_lists, as_ragged, combined, sum_runs
from beam_tensor.arrow.schemas import is_sequence, ragged_levels
from beam_tensor.arrow.sequences import open_sequences
from beam_tensor.arrow.sizes import check_row_bytes, fixed_bytes, row_bytes
from beam_tensor.arrow.take import take_rows
from beam_tensor.chunks import marks
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.items import count_real_items
from beam_tensor.chunks.tally import Fate, count_items
from beam_tensor.errors import TensorError
from beam_tensor.steps.new_column.options import ColumnOptions
from beam_tensor.steps.step import RowStage, Step

# The size of each list level, from the outside in. A ragged level has None.
Sizes = tuple[int | None, ...]


@dataclass(frozen=True)
class Form:
    """What one table's column is to hold: the levels copied from `like`, and below them tensors of `shape`."""

    levels: Sizes
    shape: tuple[int, ...]
    element: pa.Field
    counts: Indices  # the values in each row of the table
    rows: Indices  # the rows to make

    @property
    def width(self) -> int | None:
        """The values in every row, unless rows may differ."""
        return None if None in self.levels else math.prod(filter(None, self.levels + self.shape))


def form_of(table: pa.Table, options: ColumnOptions) -> Form:
    levels, lengths = _like_levels(table, options)
    if options.missing_only:
        require_columns(options.step, [options.column], table.schema.names)
        shape, element = _existing_form(table.field(options.column), levels, options)
        rows = np.flatnonzero(combined(table.column(options.column)).is_null().to_numpy(zero_copy_only=False))
    else:
        mend = "Choose another name, or set `missing_only` to fill just its null rows."
        require_new_column(options.step, options.column, table.schema.names, mend)
        shape, element, rows = options.shape, element_field(options.column, options.dtype), np.arange(table.num_rows)
    items = lengths[-1] if lengths else np.ones(table.num_rows, np.int64)
    for above in reversed(lengths[:-1]):
        items = sum_runs(items, above)
    return Form(levels, shape, element, items * math.prod(shape), rows)


class ColumnStep(Step, RowStage):
    def __init__(self, options: ColumnOptions) -> None:
        self.options, self.name, self.label = options, options.step, options.column
        self.bounded_growth = options.like is None and not options.missing_only

    def output_bytes(self, chunk: Chunk) -> Indices:
        form, sizes = form_of(chunk.table, self.options), row_bytes(chunk.table)
        sizes[form.rows] += form.counts[form.rows] * fixed_bytes(form.element.type)
        return check_row_bytes(sizes, f"Give {self.name} a smaller `shape` or `dtype`, or shorten the row first.")


def put_column(chunk: Chunk, options: ColumnOptions, make: Callable[[Form], pa.Array]) -> Chunk:
    """Add or complete the column, whose new items count as read. `make` gives the form's values, end to end."""
    table = chunk.table
    form = form_of(table, options)
    made = _nest(make(form), form.shape, [])
    if options.like is not None:
        like = table.select([options.like])
        _, lengths = _like_levels(take_rows(like, form.rows) if options.missing_only else like, options)
        made = _nest(made, form.levels, lengths)
    field = form.element.with_type(made.type)
    if options.like is not None and (levels := marks.mark_of(table.field(options.like), marks.LEVELS)):
        # Widths that vary by batch are equal within one, so that a reader can make an array of each.
        source = table.field(options.like)
        lengths_column = marks.mark_of(source, marks.LENGTHS) or marks.mark_of(source, marks.SHAPED_BY)
        field = marks.with_marks(field, {marks.LEVELS: levels, marks.SHAPED_BY: lengths_column})
    if not options.missing_only:
        items = count_real_items(pa.table([made], pa.schema([field])))
        return chunk.with_table(table.append_column(field, made), count_items(Fate.IN, items))
    old = table.select([options.column])
    new = _fill_null_rows(old, pa.table([made], pa.schema([field])), form)
    index = table.schema.get_field_index(options.column)
    items = count_real_items(new) - count_real_items(old)
    return chunk.with_table(table.set_column(index, new.field(0), new.column(0)), count_items(Fate.IN, items))


def tensor_type(element: pa.DataType, shape: Sequence[int]) -> pa.DataType:
    return _nest(pa.nulls(0, element), tuple(shape), []).type


def _like_levels(table: pa.Table, options: ColumnOptions) -> tuple[Sizes, list[Indices]]:
    """Return the levels of `like` that lie above its items, and their lengths. A plain tensor gives all its levels."""
    if options.like is None:
        return (), []
    (column,) = open_sequences(options.step, table, [options.like])
    array, sizes = column.lists[0], _open_type(column.lists[0].type)[0]
    marked = marks.mark_of(column.field, marks.LEVELS) or marks.has_padding(column.field)
    sizes = sizes[: int(marked) or ragged_levels(array.type) or None]
    lengths = []
    for size in sizes:
        if size is None:
            array, level = as_ragged(array)
        else:  # a null tensor has its shape too
            level = np.full(len(array), size, np.int64)
            array = array.values.slice(array.offset * size, len(array) * size)
        lengths.append(level)
    return sizes, lengths


def _open_type(type: pa.DataType) -> tuple[Sizes, pa.DataType]:
    """Return a type's list levels, and the type below them."""
    if isinstance(type, pa.FixedShapeTensorType):
        return _open_type(type.storage_type)
    if not is_sequence(type):
        return (), type
    sizes, element = _open_type(type.value_type)
    return (type.list_size if pa.types.is_fixed_size_list(type) else None, *sizes), element


def _existing_form(field: pa.Field, levels: Sizes, options: ColumnOptions) -> tuple[tuple[int, ...], pa.Field]:
    """Return the shape and element of new rows. The column decides both, as far as its type tells them."""
    given, shape = element_field(field.name, options.dtype), options.shape
    if pa.types.is_null(field.type):
        return shape, given
    sizes, type = _open_type(field.type)
    element = given if pa.types.is_null(type) else field.with_type(type)
    # float32 is the default, so it cannot be told from no choice.
    if options.dtype.name not in ("float32", str(dtype_of(element))):
        raise TensorError(
            f"{options.step}: column {field.name!r} is {field.type}, and keeps its type. Leave out `dtype`."
        )
    if not shape or (isinstance(field.type, pa.FixedShapeTensorType) and list(shape) == field.type.shape):
        if None in sizes[len(levels) :]:
            raise TensorError(
                f"{options.step}: column {field.name!r} is {field.type}, which does not say how long a new row is. "
                "Set `shape` or `like`."
            )
        shape = tuple(filter(None, sizes[len(levels) :]))
    wanted = levels + shape
    if len(wanted) != len(sizes) or any(size not in (None, new) for size, new in zip(sizes, wanted, strict=True)):
        shown = ", ".join("ragged" if size is None else str(size) for size in wanted)
        raise TensorError(
            f"{options.step}: column {field.name!r} is {field.type}, which cannot hold rows of shape [{shown}]. "
            "Change `shape` or `like`."
        )
    return shape, element


def _nest(array: pa.Array, sizes: Sizes, lengths: Sequence[Indices]) -> pa.Array:
    for level, size in reversed(list(enumerate(sizes))):
        if size is None:
            array = as_lists(array, lengths[level], pa.list_(array.type))
        else:  # Parquet writes cells much faster if they are declared not null
            type = pa.list_(pa.field("item", array.type, nullable=False), size)
            array = pa.FixedSizeListArray.from_arrays(array, type=type)
    return array


def _fill_null_rows(old: pa.Table, made: pa.Table, form: Form) -> pa.Table:
    field = old.field(0)
    sizes, element = _open_type(field.type)
    if pa.types.is_null(element):  # the column has no value yet, and so no element type
        type = form.element.type
        for size in reversed(sizes or form.levels + form.shape):
            type = pa.list_(type, size or -1)
        field = pa.field(field.name, type, metadata=form.element.metadata)
    order = np.arange(old.num_rows)
    order[form.rows] = old.num_rows + np.arange(made.num_rows)
    return take_rows(pa.concat_tables(conform(part, pa.schema([field])) for part in (old, made)), order)
