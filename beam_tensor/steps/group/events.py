"""Checking events, and leaving behind the columns that need not travel."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from beam_tensor.arguments import require_columns
from beam_tensor.arrow.ragged import combined
from beam_tensor.chunks import marks
from beam_tensor.chunks.accounting import Mask, drop_rows, with_columns
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.numeric_ids import require_distinct_ids
from beam_tensor.chunks.padding import require_unpadded
from beam_tensor.errors import RowError
from beam_tensor.steps.event_order import is_missing, not_filler, require_order
from beam_tensor.steps.group.options import EVENT, KEY, GroupOptions
from beam_tensor.steps.keys import without_filler
from beam_tensor.steps.number import sortable
from beam_tensor.steps.scored import scored_column, with_context_marked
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
        self._check(chunk.table)
        chunk = without_filler(chunk)
        if options.null_keys == "drop":
            chunk = drop_rows(chunk, self._is_keyless(chunk.table), f"{' or '.join(options.by)} is null")
        events = chunk.table.select(carried)
        if scored := scored_column(schema):
            events = with_context_marked(events, scored)
        events = events.append_column(KEY, _as_struct(chunk.table.select(options.by)))
        if options.gives_dead_letters and options.min_length > 1:
            events = events.append_column(EVENT, _as_struct(chunk.table))
        return with_columns(chunk, events)

    def _check(self, table: pa.Table) -> None:
        options = self.options
        for name in options.by:
            require_distinct_ids("Group", table.field(name))
        staying = not_filler(table)
        if options.null_keys == "drop":
            staying = staying & ~self._is_keyless(table)
        for name in options.by if options.null_keys == "error" else ():
            if (missing := is_missing(table.column(name)) & staying).any():
                mend = "Set `null_keys` to drop, or to keep for one group of all such rows."
                raise RowError(int(missing.argmax()), f"Group: the key {name!r} is null or NaN", mend)
        require_order("Group", table, options.order_by, staying)
        if options.gap:
            options.gap.check(pa.field(options.order_by[0], sortable(table.slice(0, 0), options.order_by[0]).type))

    def _is_keyless(self, table: pa.Table) -> Mask:
        return np.logical_or.reduce([is_missing(table.column(name)) for name in self.options.by])


def _as_struct(table: pa.Table) -> pa.Array:
    return pa.StructArray.from_arrays([combined(column) for column in table.columns], fields=list(table.schema))
