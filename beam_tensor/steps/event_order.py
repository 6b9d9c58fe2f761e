"""Checking that the columns of an `order_by` put events in their true order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_tensor.arguments import require_columns
from beam_tensor.arrow.ragged import Indices
from beam_tensor.chunks import marks
from beam_tensor.chunks.accounting import Mask
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.cutting import Cut
from beam_tensor.chunks.facts import Facts
from beam_tensor.errors import RowError, TensorError
from beam_tensor.steps.number import sortable
from beam_tensor.steps.step import Routed, Router, Routing, Totals
from beam_tensor.steps.text_order import Spellings, has_text, require_true_order, spellings_of


def require_order(step: str, table: pa.Table, order_by: Sequence[str], counted: Mask | np.bool_) -> None:
    """Refuse a column that has no order, and a missing value in one of the `counted` rows."""
    require_columns(step, order_by, table.schema.names)
    for name in order_by:
        column = sortable(table, name)
        if pa.types.is_nested(column.type) or pa.types.is_interval(column.type):
            raise TensorError(
                f"{step}: column {name!r} is {column.type}, which has no order. "
                "Set `order_by` to times, numbers or text."
            )
        if (missing := is_missing(column) & counted).any():
            mend = "Leave such rows out with Filter, or give them a value with Compute."
            raise RowError(int(missing.argmax()), f"{step}: {name!r} is null or NaN, so the row has no place", mend)


def is_missing(column: pa.ChunkedArray | pa.Array) -> Mask:
    """NaN counts, since that is what pandas makes of a missing number."""
    if column.null_count or pa.types.is_floating(column.type):
        return np.asarray(pc.is_null(column, nan_is_null=True), bool)
    return np.zeros(len(column), bool)


def not_filler(table: pa.Table) -> Mask | np.bool_:
    return np.asarray(table.column(marks.ROW_MASK)) != 0 if marks.has_row_mask(table.schema) else np.True_


def text_order_check(step: str, facts: Facts, order_by: Sequence[str]) -> list[Router]:
    """Return the stage that looks at all the text in `order_by`, if there may be any."""
    return [_CheckTextOrder(step, order_by)] if has_text(facts.schema, order_by) else []


@dataclass
class _CheckTextOrder(Router):
    step: str
    order_by: Sequence[str]
    measures = True
    moves_rows = False

    def measure(self, chunk: Chunk, sizes: Indices, cut: Cut) -> dict[str, Spellings]:
        return spellings_of(chunk.table, self.order_by)

    def plan(self, totals: Totals) -> Routing:
        require_true_order(self.step, totals.measures)
        return Routing(1)

    def route(self, chunk: Chunk, shared: None, answer: None) -> Iterator[Routed]:
        yield Routed(chunk, np.zeros(0, np.int64))
