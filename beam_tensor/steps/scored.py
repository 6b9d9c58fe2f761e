"""Remembering that a split also holds the events of earlier splits, which are context and must not be targets."""

import pyarrow as pa

from beam_tensor.chunks import marks


def scored_column(schema: pa.Schema) -> str | None:
    """Return the name of the column that tells a split's own events from its context, even if that is gone."""
    present = (field.name for field in schema if marks.mark_of(field, marks.SCORED))
    remembered = (marks.mark_of(field, marks.SCORED_BY) for field in schema)
    return next(present, None) or next(filter(None, remembered), None)


def with_context_marked(table: pa.Table, scored: str) -> pa.Table:
    fields = [marks.with_marks(field, {marks.SCORED_BY: scored}) for field in table.schema]
    return pa.Table.from_arrays(table.columns, schema=pa.schema(fields, table.schema.metadata))
