"""Handing rows to other Beam code as Arrow tables."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import apache_beam as beam

from beam_tensor.arrow.schemas import PortableSchema
from beam_tensor.arrow.type_names import checked_schema
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.facts import Facts
from beam_tensor.engine.apply import apply
from beam_tensor.engine.boundary import as_chunks, facts_of, plain_tables
from beam_tensor.engine.transform import displayed
from beam_tensor.steps.map_tables import cast_table, take_back


class ToTables(beam.PTransform):
    """Give ordinary Arrow tables, with one for each batch. Before batching, there is one for each chunk of rows.

    Rows with different event times come in different tables.

    Args:
        schema: The columns to keep and their types, such as the schema that you give to Beam's Parquet sink.
    """

    def __init__(self, schema: Any = None) -> None:
        super().__init__()
        self._schema = checked_schema("ToTables", schema)

    def display_data(self) -> dict[str, Any]:
        return displayed({"schema": self._schema})

    def expand(self, pcoll: beam.PCollection) -> beam.PCollection:
        chunks, before = as_chunks(pcoll), facts_of(pcoll)
        facts = Facts(before.schema, before.rows, before.size, before.most_rows)
        if self._schema is not None:
            cast, empty = partial(_cast, PortableSchema(self._schema)), before.empty_chunk()
            facts = replace(facts, schema=self._schema if empty is None else next(cast(empty)).table.schema)
            chunks = chunks | "Cast" >> apply(cast, Chunk)
        return plain_tables(chunks, facts, were_batches=before.batched)


def _cast(wanted: PortableSchema, chunk: Chunk) -> Iterator[Chunk]:
    yield take_back(chunk, cast_table(chunk.table, wanted.schema), keeps_rows=True)
