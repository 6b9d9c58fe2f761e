"""Checking events, and leaving behind the columns that need not travel."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_tensor.arguments import require_columns
from beam_tensor.arrow.ragged import combined
from beam_tensor.chunks import marks
from beam_tensor.chunks.accounting import Mask, drop_rows, with_columns
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.numeric_ids import require_distinct_ids
from beam_tensor.chunks.padding import require_unpadded
from beam_tensor.errors import RowError, TensorError
from beam_tensor.steps.group.options import EVENT, KEY, GroupOptions
from beam_tensor.steps.keys import without_filler
from beam_tensor.steps.number import sortable
from beam_tensor.steps.step import RowStage


@dataclass
class Events(RowStage):
    options: GroupOptions
    keeps_rows = False
    bounded_growth = True

    def __call__(self, chunk: Chunk) -> Chunk:
        options, schema = self.options, chunk.table.schema
        unlisted = [*options.by, *[marks.ROW_MASK] * marks.has_row_mask(schema)]
        listed = options.columns or [name for name in schema.names if name not in unlisted]
        carried = list(dict.fromkeys([*listed, *options.order_by]))
        require_columns("Group", [*options.by, *carried], schema.names)
        require_unpadded("Group", schema, [*options.by, *carried])
        self._check_types(chunk.table)
        self._check_values(chunk.table)
        chunk = without_filler(chunk)
        if options.null_keys == "drop":
            chunk = drop_rows(chunk, self._is_keyless(chunk.table), f"{' or '.join(options.by)} is null")
        events = chunk.table.select(carried).append_column(KEY, _as_struct(chunk.table.select(options.by)))
        if options.gives_dead_letters and options.min_length > 1:
            events = events.append_column(EVENT, _as_struct(chunk.table))
        return with_columns(chunk, events)

    def _check_types(self, table: pa.Table) -> None:
        for name in self.options.by:
            require_distinct_ids("Group", table.field(name))
        for name in self.options.order_by:
            type = sortable(table.slice(0, 0), name).type
            if pa.types.is_nested(type) or pa.types.is_interval(type):
                raise TensorError(
                    f"Group: column {name!r} is {type}, which has no order. Set `order_by` to times, numbers or text."
                )
        if self.options.gap:
            name = self.options.order_by[0]
            self.options.gap.check(pa.field(name, sortable(table.slice(0, 0), name).type))

    def _check_values(self, table: pa.Table) -> None:
        options, schema = self.options, table.schema
        staying = np.asarray(table.column(marks.ROW_MASK)) != 0 if marks.has_row_mask(schema) else np.True_
        if options.null_keys == "drop":
            staying = staying & ~self._is_keyless(table)
        for name in options.by if options.null_keys == "error" else ():
            if (missing := _is_missing(table.column(name)) & staying).any():
                mend = "Set `null_keys` to drop, or to keep for one group of all such rows."
                raise RowError(int(missing.argmax()), f"Group: the key {name!r} is null or NaN", mend)
        for name in options.order_by:
            if (missing := _is_missing(sortable(table, name)) & staying).any():
                mend = "Leave such rows out with Filter, or give them a value with Compute."
                raise RowError(int(missing.argmax()), f"Group: {name!r} is null or NaN, so the row has no place", mend)

    def _is_keyless(self, table: pa.Table) -> Mask:
        return np.logical_or.reduce([_is_missing(table.column(name)) for name in self.options.by])


def _is_missing(column: pa.ChunkedArray | pa.Array) -> Mask:
    """NaN counts, since that is what pandas makes of a missing number."""
    if column.null_count or pa.types.is_floating(column.type):
        return np.asarray(pc.is_null(column, nan_is_null=True), bool)
    return np.zeros(len(column), bool)


def _as_struct(table: pa.Table) -> pa.Array:
    return pa.StructArray.from_arrays([combined(column) for column in table.columns], fields=list(table.schema))
