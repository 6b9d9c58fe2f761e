"""Handing rows to other Beam code one at a time."""

import dataclasses
from collections.abc import Iterator
from functools import partial
from typing import Any

import apache_beam as beam

from beam_tensor.arguments import require_columns
from beam_tensor.arrow.records import to_records
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.engine.boundary import as_chunks, facts_of
from beam_tensor.engine.event_time import row_by_row
from beam_tensor.engine.row_types import as_beam_value, beam_schema_of, row_hint
from beam_tensor.engine.transform import displayed
from beam_tensor.errors import TensorError


class ToRows(beam.PTransform):
    """Give one element for each row, which by default is a dict of Python values.

    Args:
        row_type: A type for rows with a Beam schema. `beam.Row` keeps all columns, and a named tuple or dataclass keeps
            those that its fields name.
    """

    def __init__(self, row_type: type | None = None) -> None:
        super().__init__()
        if row_type not in (None, beam.Row) and _field_names(row_type) is None:
            raise TensorError(f"ToRows: row_type must be beam.Row, a named tuple or a dataclass, not {row_type!r}.")
        self._row_type = row_type

    def display_data(self) -> dict[str, Any]:
        return displayed({"row_type": self._row_type})

    def expand(self, pcoll: beam.PCollection) -> beam.PCollection:
        chunks, schema, row_type = as_chunks(pcoll), facts_of(pcoll).schema, self._row_type
        if row_type is None:
            return chunks | "Dicts" >> row_by_row(_dicts, dict[str, Any])
        if row_type is not beam.Row:
            names = _field_names(row_type) or []
            require_columns("ToRows", names, names if schema is None else schema.names)
            return chunks | "Rows" >> row_by_row(partial(_rows, row_type, names), row_type)
        if schema is None:
            raise TensorError(
                "ToRows: the columns are not known until the job runs, so there is no Beam schema. "
                "Put ToTables(schema) before it, or set `row_type` to a named tuple."
            )
        return chunks | "Rows" >> row_by_row(partial(_rows, beam.Row, schema.names), row_hint(schema))


def _field_names(row_type: Any) -> list[str] | None:
    if dataclasses.is_dataclass(row_type):
        return [field.name for field in dataclasses.fields(row_type)]
    schema = beam_schema_of(row_type)
    return None if schema is None else [field.name for field in schema.fields]


def _dicts(chunk: Chunk) -> Iterator[dict[str, Any]]:
    return to_records(chunk.table)


def _rows(row_type: Any, names: list[str], chunk: Chunk) -> Iterator[Any]:
    require_columns("ToRows", names, chunk.table.schema.names)
    table = chunk.table.select(names)
    types = dict(zip(names, table.schema.types, strict=True))
    for record in to_records(table):
        yield row_type(**{name: as_beam_value(value, types[name]) for name, value in record.items()})
