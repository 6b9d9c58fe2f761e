"""Moving rows to the positions in a column, which must be a permutation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from beam_tensor.arguments import check_name, require_columns
from beam_tensor.arrow.elements import dtype_of
from beam_tensor.arrow.ragged import Indices, combined
from beam_tensor.arrow.sizes import rows_vary
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.cutting import Cut
from beam_tensor.chunks.facts import Facts
from beam_tensor.errors import RowError, TensorError
from beam_tensor.steps.place import Placing
from beam_tensor.steps.step import Router, Step

_MEND = "`by` must hold each position from 0 to {last} once. To sort by a column, use Number(by=...)."


class PermuteStep(Step):
    name = "Permute"

    def __init__(self, by: str) -> None:
        self.by = self.label = check_name("Permute: by", by)

    def stages(self, facts: Facts, chunk_bytes: int) -> Sequence[Router]:
        return [_Permute(self.by, measures=facts.schema is None or rows_vary(facts.schema))]


@dataclass(frozen=True)
class _Permute(Placing):
    by: str
    measures: bool = True
    needs_positions = False

    def measure(self, chunk: Chunk, sizes: Indices, cut: Cut) -> Any:
        """The number of rows is not known yet, so it is left to `route` to refuse a wrong position."""
        try:
            return super().measure(replace(chunk, numbering=replace(chunk.numbering, rows=2**62)), sizes, cut)
        except TensorError:
            return sizes[:0], sizes[:0]

    def destinations(self, chunk: Chunk) -> Indices:
        return read_positions(chunk.table, self.by, chunk.numbering.rows)

    def clash(self, position: int, row: int | None) -> TensorError:
        return clash(self.by, position, row)


def read_positions(table: pa.Table, by: str, rows: int) -> Indices:
    """Return the positions, out of `rows`, that some rows of a data set ask for.

    Repeats are caught here as well as by the receiver, so that a column of zeros does not send every row to one worker.
    """
    require_columns("Permute", [by], table.schema.names)
    field, column, mend = table.field(by), combined(table.column(by)), _MEND.format(last=rows - 1)
    if column.null_count:
        raise RowError(column.is_null().index(True).as_py(), f"Permute: column {by!r} holds a null", mend)
    dtype = np.dtype(np.int64) if pa.types.is_null(field.type) else dtype_of(field)
    if dtype is None or dtype.kind == "b":
        raise TensorError(f"Permute: column {by!r} is {field.type}, not whole numbers. Set `by` to one of positions.")
    values = column.to_numpy().view(dtype) if len(column) else np.zeros(0, dtype)
    if dtype.kind not in "iu":
        values = values.astype(np.float64)
        if len(wrong := np.flatnonzero(values != np.floor(values))):
            raise RowError(wrong[0], f"Permute: column {by!r} holds {values[wrong[0]]}, not a whole number", mend)
    if len(wrong := np.flatnonzero((values < 0) | (values >= rows))):
        raise RowError(wrong[0], f"Permute: column {by!r} holds {values[wrong[0]]}, which is out of range", mend)
    positions = values.astype(np.int64, copy=False)
    ordered = np.sort(positions)
    if len(repeats := ordered[1:][ordered[1:] == ordered[:-1]]):
        raise clash(by, int(repeats[0]), int(np.flatnonzero(positions == repeats[0])[1]))
    return positions


def clash(by: str, position: int, row: int | None) -> TensorError:
    """The error for a position that `row` took a second time, or that no row took."""
    mend = _MEND.format(last="the last")
    if row is None:
        return TensorError(f"Permute: column {by!r} never holds {position}, so it holds another value twice. {mend}")
    return RowError(row, f"Permute: column {by!r} holds {position} a second time", mend)
