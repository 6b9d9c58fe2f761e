"""Padding ragged columns into tensors."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from beam_tensor.arguments import require_new_column
from beam_tensor.arrow.blanks import blank_for
from beam_tensor.arrow.limits import MAX_ROW_BYTES, check_bytes
from beam_tensor.arrow.null_items import count_null_items, fill_nulls, refuse_null_items
from beam_tensor.arrow.ragged import Indices, offsets_of
from beam_tensor.arrow.sequences import Sequences, open_sequences
from beam_tensor.arrow.sizes import fixed_bytes
from beam_tensor.chunks import marks
from beam_tensor.chunks.accounting import count_truncation
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.padding import default_pad_value, innermost
from beam_tensor.chunks.tally import Fate, count_items
from beam_tensor.errors import TensorError
from beam_tensor.steps.overflow import count_opened, refuse_long_rows, too_long, truncate_runs
from beam_tensor.steps.pad.options import PadOptions
from beam_tensor.steps.slots import Slots
from beam_tensor.steps.special_tokens import spare_special_tokens

NEEDS_BATCHES = "Pad: without `length`, each batch gets its own width. Set `length`, or put Batch or Bucket first."


def pad(chunk: Chunk, options: PadOptions) -> Chunk:
    """Pad a chunk's columns. Rows that the `drop` and `split` policies apply to are errors here.

    >>> pad(Chunk(pa.table({"x": [[7, 8], [9]]})), PadOptions("x", 3)).table.to_pydict()
    {'x': [[7, 8, 0], [9, 0, 0]], 'x_length': [2, 1]}
    """
    table = chunk.table
    columns = open_for_padding(table, options)
    if options.overflow != "truncate":
        refuse_long_rows("Pad", columns[0], options.length or (), "`length`")
    elif options.length:
        columns = spare_special_tokens("Pad", columns, options.length[-1], options.keep)
    levels = _lay_out(columns, options, chunk.batches)
    for column in columns:
        index = table.schema.get_field_index(column.field.name)
        table = table.set_column(index, *_pad_column(column, levels, options))
    table = _with_derived_columns(table, levels, options)
    nulls = count_items(Fate.NULL, {column.field.name: count_null_items(column) for column in columns})
    lost = dict.fromkeys(options.columns, len(columns[0].items) - int(levels[-1].lengths.sum()))
    padded = chunk.with_table(table, count_opened(columns) + nulls)
    return count_truncation(padded, too_long(columns[0], options.length or ()), lost)


def padded_row_bytes(table: pa.Table, options: PadOptions, batches: Indices | None = None) -> np.ndarray:
    """Return the bytes that padding will allocate for each row, without allocating them."""
    columns = open_for_padding(table, options)
    cell = _cell_bytes(columns, options)
    if options.length is not None:
        return np.full(table.num_rows, cell * math.prod(options.length), np.float64)
    widths = _batch_widths(columns, options, batches)
    return np.asarray(cell * np.prod(widths, axis=0, dtype=np.float64))


def open_for_padding(table: pa.Table, options: PadOptions) -> list[Sequences]:
    columns = open_sequences("Pad", table, options.columns)
    if options.length is not None:
        if len(options.length) != (levels := len(columns[0].lengths)):
            raise TensorError(
                f"Pad: column {options.columns[0]!r} is {columns[0].field.type}, with {levels} ragged "
                f"level{'s' * (levels > 1)}. Give `length` one entry per level, not {list(options.length)}."
            )
        size = _cell_bytes(columns, options) * math.prod(options.length)
        check_bytes("Pad: one padded row", size, MAX_ROW_BYTES, "Set a shorter `length`.")
    return columns


def _cell_bytes(columns: Sequence[Sequences], options: PadOptions) -> int:
    derived = bool(options.mask_column) + 4 * bool(options.position_column)
    return derived + sum(fixed_bytes(column.items.type) for column in columns)


def _batch_widths(columns: Sequence[Sequences], options: PadOptions, batches: Indices | None) -> list[Indices]:
    """Return, for each level, the width of each row's batch."""
    if batches is None:
        raise TensorError(NEEDS_BATCHES)
    boundaries = next(filter(None, (marks.boundaries_of(column.field) for column in columns)), [])
    widths, edges = [], batches
    for level, lengths in enumerate(columns[0].lengths):
        longest = np.maximum.reduceat(np.append(lengths, 0), edges)[:-1] * (np.diff(edges) > 0)
        if level == 0 and boundaries:
            bounds = np.append(boundaries, 0)[np.searchsorted(boundaries, longest)]
            longest = np.maximum(longest, bounds)
        if level == len(columns[0].lengths) - 1:
            longest = -(-longest // options.multiple_of) * options.multiple_of
        widths.append(np.repeat(longest, np.diff(batches)))
        edges = offsets_of(lengths)[edges]
    return widths


def _lay_out(columns: Sequence[Sequences], options: PadOptions, batches: Indices | None) -> list[Slots]:
    """Return the slots of each level. Those of an inner level are the cells of the level above."""
    levels: list[Slots] = []
    widths: list[int | Indices] = [*(options.length or _batch_widths(columns, options, batches))]
    for level, lengths in enumerate(columns[0].lengths):
        starts, width = offsets_of(lengths), widths[level]
        if levels:
            cells = levels[-1].indices(len(lengths))
            starts, lengths = starts[cells], np.append(lengths, 0)[cells]
            if not isinstance(width, int):
                for above in levels:
                    width = np.repeat(width, above.widths)
        starts, kept = truncate_runs(starts[: len(lengths)], lengths, width, options.keep)
        levels.append(Slots(starts, kept, width, options.side == "left"))
    return levels


def _pad_column(column: Sequences, levels: Sequence[Slots], options: PadOptions) -> tuple[pa.Field, pa.Array]:
    field, value = column.field, options.values[column.field.name]
    if options.null_items == "error":
        refuse_null_items("Pad", column, "Set `null_items` to pad, to put the pad value in its place.")
    if pa.types.is_null(column.items.type):  # no row has an item, so the pad value alone decides the type
        column = replace(column, items=pa.nulls(len(column.items), pa.scalar(0 if value is None else value).type))
    blank = _chosen_blank(field, column.items.type, value)
    filler = blank_for("Pad", field, column.items.type, None) if blank is None else blank
    array = _nest(levels, levels[-1].fill(fill_nulls(column.items, filler), filler))

    metadata = marks.of_items(field)
    metadata |= {marks.LENGTHS: options.length_columns(len(levels))[-1], marks.LEVELS: str(len(levels))}
    if options.side == "left":
        metadata[marks.SIDE] = "left"
    if blank is not None:
        metadata[marks.PAD_VALUE] = marks.encode_value(blank)
    return pa.field(field.name, array.type, nullable=False, metadata=metadata), array


def _chosen_blank(field: pa.Field, type: pa.DataType, value: Any) -> pa.Array | None:
    """Return the step's pad value, or else the one that the column was padded with before, or else its own."""
    if value is None and (earlier := marks.mark_of(field, marks.PAD_VALUE)):
        return marks.decode_value(earlier, type)
    value = default_pad_value(field) if value is None else value
    return None if value is None else blank_for("Pad", field, type, value)


def _with_derived_columns(table: pa.Table, levels: Sequence[Slots], options: PadOptions) -> pa.Table:
    """Add the lengths, the mask and the positions. Those of an earlier padding of these columns are made again."""
    names = options.length_columns(len(levels))
    earlier = [field for field in table.schema if marks.mark_of(field, marks.SHAPED_BY) == names[-1]]
    table = table.drop_columns([field.name for field in earlier])
    for level, name in enumerate(names):
        table = _append(table, "length_column", name, _nest(levels[:level], pa.array(levels[level].lengths)), None)
    for field in earlier:
        if not marks.mark_of(field, marks.DERIVED) or innermost(field.type) not in (pa.int8(), pa.int32()):
            raise TensorError(
                f"Pad: column {field.name!r} has the shape of an earlier padding of {options.columns[0]!r}. "
                "Add it to `columns`, or leave it out with Select."
            )
    kinds = [("mask_column", pa.int8(), Slots.mask), ("position_column", pa.int32(), Slots.positions)]
    for argument, type, make in kinds:
        remade = [field.name for field in earlier if innermost(field.type) == type]
        for name in filter(None, dict.fromkeys([getattr(options, argument), *remade])):
            table = _append(table, argument, name, _nest(levels, make(levels[-1])), names[-1])
    return table


def _append(table: pa.Table, argument: str, name: str, array: pa.Array, shaped_by: str | None) -> pa.Table:
    require_new_column("Pad", name, table.schema.names, f"Set `{argument}` to another name.")
    field = marks.with_marks(marks.derived_field(name, array.type), {marks.SHAPED_BY: shaped_by})
    return table.append_column(field, array)


def _nest(levels: Sequence[Slots], cells: pa.Array) -> pa.Array:
    for slots in reversed(levels):
        cells = slots.nest(cells)
    return cells
