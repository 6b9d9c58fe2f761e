"""From one element per row to tables."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import apache_beam as beam
import pyarrow as pa

from beam_tensor.arrow.records import from_records, rough_bytes
from beam_tensor.arrow.schemas import PortableSchema
from beam_tensor.arrow.type_names import checked_schema
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.facts import Facts
from beam_tensor.engine.apply import apply
from beam_tensor.engine.boundary import plain_tables
from beam_tensor.engine.options import settings_of
from beam_tensor.engine.row_types import arrow_schema, beam_schema_of
from beam_tensor.engine.transform import displayed
from beam_tensor.errors import TensorError, suggest

# Rows wait as Python objects, which take several times this.
_TABLE_BYTES = 4 << 20


class FromRows(beam.PTransform):
    """Gather dicts, `beam.Row`s, named tuples or dataclasses into plain Arrow tables.

    A table never mixes windows, and has its window's last timestamp, so assign windows before this step.

    Args:
        schema: A pyarrow schema, or a dict of types by column. Required unless the input has a Beam schema.
            A field that a row lacks is null, and one that the schema lacks is an error.
    """

    def __init__(self, schema: Any = None) -> None:
        super().__init__()
        self._schema = checked_schema("FromRows", schema)

    def display_data(self) -> dict[str, Any]:
        return displayed({"schema": self._schema})

    def expand(self, pcoll: beam.PCollection) -> beam.PCollection:
        schema = self._schema_for(pcoll.element_type)
        size = min(_TABLE_BYTES, settings_of(pcoll.pipeline).chunk_bytes)
        tables = (
            pcoll
            | beam.BatchElements(size, size, element_size_fn=rough_bytes, record_metrics=False)
            | "Convert" >> apply(partial(_convert, PortableSchema(schema)), pa.Table)
        )
        return plain_tables(tables, Facts(schema))

    def _schema_for(self, element_type: Any) -> pa.Schema:
        if element_type in (Chunk, pa.Table, pa.RecordBatch):
            raise TensorError("FromRows: the elements are tables already, which every step takes. Leave FromRows out.")
        beam_schema = beam_schema_of(element_type)
        if self._schema is None:
            if beam_schema is None:
                raise TensorError("FromRows: the input has no Beam schema. Set `schema` to a pyarrow schema.")
            return arrow_schema(beam_schema)
        for field in () if beam_schema is None else beam_schema.fields:
            if field.name not in self._schema.names:
                raise TensorError(
                    f"FromRows: rows have the field {field.name!r}, which `schema` lacks. "
                    f"{suggest(field.name, self._schema.names)}"
                )
        return self._schema


def _convert(wanted: PortableSchema, rows: list[Any]) -> Iterator[pa.Table]:
    yield from_records(rows, wanted.schema)
