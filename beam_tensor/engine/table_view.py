"""Chunks as the plain tables that a user's own step gets. A table has one event time."""

import sys
from collections.abc import Callable
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.pipeline import PipelineVisitor

from beam_tensor.arrow.compact import compact
from beam_tensor.chunks.chunk import EVENT_TIME, Chunk
from beam_tensor.engine.event_time import Timed, timed


def table_view(chunks: beam.PCollection, label: str) -> beam.PCollection:
    """Return plain tables, which are made only if something reads them. A later step of ours reads the chunks."""
    view = _IfRead()
    view.tables = chunks | label >> timed(view, pa.Table)
    return view.tables


def dead_letter_tables(table: pa.Table) -> Timed:
    if EVENT_TIME not in table.schema.names:
        return [(table, None)]
    return _tables(Chunk(table.drop_columns(EVENT_TIME), times=table.column(EVENT_TIME).to_numpy()))


def _tables(chunk: Chunk) -> Timed:
    for rows, time in chunk.by_time():
        for begin, end in rows.spans():
            yield compact(rows.table.slice(begin, end - begin)), time


def _nothing(chunk: Chunk) -> Timed:
    return ()


class _IfRead:
    """Beam cannot take a step out of a pipeline. So this looks for readers when it is pickled for the workers."""

    tables: beam.PCollection | None = None

    def __call__(self, chunk: Chunk) -> Timed:
        return _tables(chunk)

    def __reduce__(self) -> tuple[Any, ...]:
        # Interactive Beam adds its readers to a pickled copy of the pipeline.
        may_be_read = "apache_beam.runners.interactive.interactive_environment" in sys.modules
        return _same, (_tables if self.tables is None or may_be_read or _is_read(self.tables) else _nothing,)


def _same(function: Callable[..., Any]) -> Callable[..., Any]:
    return function


def _is_read(pcoll: beam.PCollection) -> bool:
    class Readers(PipelineVisitor):
        found = False

        def visit_transform(self, step: Any) -> None:
            inputs = (*step.inputs, *(side.pvalue for side in step.side_inputs))
            self.found |= any(input is pcoll for input in inputs)

    pcoll.pipeline.visit(readers := Readers())
    return readers.found
