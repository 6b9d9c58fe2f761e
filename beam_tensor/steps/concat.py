"""Putting data sets end to end, and naming the one that each row came from."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from beam_tensor.arguments import check_name, require_new_column
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.steps.place import Recut
from beam_tensor.steps.planner import Planner, Rows
from beam_tensor.steps.step import RowStage, Step


class ConcatStep(Step):
    name = "Concat"
    takes_splits = needs_order = True

    def __init__(self, source_column: str | None = None) -> None:
        self.source_column = None if source_column is None else check_name("Concat: source_column", source_column)

    def operations(self, planner: Planner, inputs: Mapping[Any, Rows]) -> Rows:
        named = {f"input {key}": self._with_source(planner, key, rows) for key, rows in inputs.items()}
        return planner.exchange(named, Recut())

    def _with_source(self, planner: Planner, key: Any, rows: Rows) -> Rows:
        if self.source_column is None:
            return rows
        return planner.aside(str(key)).run(rows, [NameSource(self.source_column, str(key))])


@dataclass(frozen=True)
class NameSource(RowStage):
    column: str
    source: str

    def __call__(self, chunk: Chunk, /) -> Chunk:
        require_new_column("Concat", self.column, chunk.table.schema.names, "Set `source_column` to another name.")
        table = chunk.table.append_column(self.column, pa.repeat(self.source, len(chunk)))
        sources = tuple(source._replace(name=self.source) for source in chunk.numbering.sources)
        return replace(chunk, table=table, numbering=replace(chunk.numbering, sources=sources))
