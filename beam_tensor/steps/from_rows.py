"""Turning Python rows into a chunk, and setting aside those that the schema cannot hold."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from beam_tensor.arguments import check_choice
from beam_tensor.arrow.conform import conform
from beam_tensor.arrow.ragged import Indices, combined
from beam_tensor.arrow.records import UnfitRow, from_records
from beam_tensor.arrow.type_names import checked_schema
from beam_tensor.chunks.chunk import PRIVATE, Chunk
from beam_tensor.steps.bad_rows import BadRows, set_aside
from beam_tensor.steps.planner import Planner, Rows
from beam_tensor.steps.step import RowStage, Step

# A bad row has only these two columns: what it was, as text, and what is wrong with it.
_ROW, _PROBLEM = f"{PRIVATE}bad.row", f"{PRIVATE}bad.problem"


class FromRowsStep(Step, RowStage):
    """`convert` runs where the rows are gathered. The stage then drops those that it has marked as bad."""

    name = "FromRows"
    keeps_rows, bounded_growth = False, True

    def __init__(
        self, schema: Any = None, *, extra: str = "error", bad_rows: str = "error", max_bad: float = 0.01
    ) -> None:
        checked_schema("FromRows", schema)
        self.ignores_extra = check_choice("FromRows: extra", extra, ["error", "ignore"]) == "ignore"
        self._bad_rows = BadRows("FromRows", bad_rows, max_bad)
        self.drops_rows = self._has_stage = self._bad_rows.drops

    def for_dead_letters(self) -> Step:
        twin = copy.copy(self)
        twin._has_stage = True
        return twin

    def operations(self, planner: Planner, rows: Rows) -> Rows:
        return self._bad_rows.limited(planner, planner.run(rows, [self])) if self._has_stage else rows

    def converted_schema(self, schema: pa.Schema) -> pa.Schema:
        marks = [pa.field(name, pa.large_string()) for name in (_ROW, _PROBLEM)]
        return pa.schema([*schema, *marks], schema.metadata) if self.drops_rows else schema

    def convert(self, rows: Sequence[Any], schema: pa.Schema) -> pa.Table:
        """Return a row of `converted_schema` for each of the rows, in their order."""
        if not self.drops_rows:
            return from_records(rows, schema, ignores_extra=self.ignores_extra)
        marked = self.converted_schema(schema)
        return pa.concat_tables(conform(part, marked) for part in self._parts(rows, schema)).combine_chunks()

    def _parts(self, rows: Sequence[Any], schema: pa.Schema) -> Iterator[pa.Table]:
        """Halve the rows until each part fits or is one bad row."""
        try:
            yield from_records(rows, schema, ignores_extra=self.ignores_extra)
            return
        except UnfitRow as error:
            problem = error.problem
        if len(rows) == 1:
            yield pa.table({_ROW: [_readable(repr(rows[0]))], _PROBLEM: [_readable(problem)]})
        else:
            yield from self._parts(rows[: len(rows) // 2], schema)
            yield from self._parts(rows[len(rows) // 2 :], schema)

    def __call__(self, chunk: Chunk, /) -> Chunk:
        if not self.drops_rows:
            return chunk
        table = chunk.table
        bad: Indices = np.flatnonzero(combined(table.column(_PROBLEM)).is_valid())
        letters = chunk.with_rows(pa.table({"row": table.column(_ROW).take(bad)}), bad)
        problems = table.column(_PROBLEM).take(bad).to_pylist()
        return set_aside(replace(chunk, table=table.drop_columns([_ROW, _PROBLEM])), bad, letters, problems)


def _readable(text: str) -> str:
    """A bad row may hold half of a character, which Arrow would refuse again."""
    return text.encode(errors="backslashreplace").decode()
