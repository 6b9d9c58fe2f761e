"""From one element per row to tables."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import apache_beam as beam
import pyarrow as pa

from beam_tensor.arrow.ragged import Indices
from beam_tensor.arrow.records import unknown_field
from beam_tensor.arrow.schemas import PortableSchema
from beam_tensor.arrow.type_names import checked_schema
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.engine.apply import count_in_metrics
from beam_tensor.engine.boundary import unordered_chunks
from beam_tensor.engine.event_time import gather
from beam_tensor.engine.options import settings_of
from beam_tensor.engine.row_types import arrow_schema, beam_schema_of
from beam_tensor.engine.transform import Dropping, arguments_of
from beam_tensor.errors import TensorError
from beam_tensor.plan.plain_tables import as_chunk
from beam_tensor.steps.from_rows import FromRowsStep

# Rows wait as Python objects, which take several times this.
_TABLE_BYTES = 4 << 20


class FromRows(Dropping):
    """Turn dicts, `beam.Row`s, named tuples or dataclasses into tables that the other steps accept.

    Values are cast to the schema, as by the `types` of `ReadSequences`. Each row keeps its event time, window and pane.

    Args:
        schema: A pyarrow schema, or a dict of types by column. It may be left out if the input has a Beam schema. A
            field that a row lacks is null.
        extra: What happens to a field that the schema lacks: "error" stops the job, and "ignore" leaves it out.
        bad_rows: What happens to a row that does not fit the schema: "error" stops the job, and "drop" sets it aside.
        max_bad: The job stops if more than this share of the rows is bad. In a stream or in windows it must be 1.
    """

    is_job_step, takes_rows = False, True
    __init__ = arguments_of(FromRowsStep)

    def start(self, input: Any) -> beam.PCollection:
        if not isinstance(input, beam.PCollection):
            raise TensorError("FromRows takes one PCollection.")
        schema = self._schema_for(input.element_type)
        size = min(_TABLE_BYTES, settings_of(input.pipeline).chunk_bytes)
        chunks = input | "Gather" >> gather(partial(_convert, self.step, PortableSchema(schema)), size)
        return unordered_chunks(chunks, self.step.converted_schema(schema))

    def _schema_for(self, element_type: Any) -> pa.Schema:
        if element_type in (Chunk, pa.Table, pa.RecordBatch):
            raise TensorError("FromRows: the elements are tables already, which every step takes. Leave FromRows out.")
        beam_schema = beam_schema_of(element_type)
        if (schema := checked_schema("FromRows", self.call.arguments.get("schema"))) is None:
            if beam_schema is None:
                raise TensorError("FromRows: the input has no Beam schema. Set `schema` to a pyarrow schema.")
            return arrow_schema(beam_schema)
        for field in () if beam_schema is None or self.step.ignores_extra else beam_schema.fields:
            if field.name not in schema.names:
                raise unknown_field(field.name, schema.names)
        return schema


def _convert(step: FromRowsStep, wanted: PortableSchema, rows: list[Any], times: Indices | None) -> Iterator[Chunk]:
    chunk = as_chunk(step.convert(rows, wanted.schema))
    count_in_metrics(chunk.tally)
    yield replace(chunk, times=times)
