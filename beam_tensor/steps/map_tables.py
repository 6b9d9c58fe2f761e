"""Taking back a table from a user's function, and accounting for what the function did."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from beam_tensor.arguments import check_flag, require_columns
from beam_tensor.arrow.bfloat16 import is_bfloat16
from beam_tensor.arrow.conform import conform, plain_table
from beam_tensor.arrow.ragged import combined
from beam_tensor.arrow.records import widen_bfloat16
from beam_tensor.arrow.schemas import is_sequence
from beam_tensor.chunks import marks
from beam_tensor.chunks.accounting import items_of, with_columns
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.items import count_padding, items_by_row
from beam_tensor.chunks.tally import GONE, Fate, count_items, count_rows, rename_counts
from beam_tensor.errors import TensorError
from beam_tensor.steps.step import RowStage, Step

_POINTERS = (marks.LENGTHS, marks.SEGMENTS)


class MapTablesStep(Step, RowStage):
    name = "MapTables"
    costly = True

    def __init__(
        self, fn: Callable[..., pa.Table | pa.RecordBatch], keeps_rows: bool = False, side_inputs: Sequence[Any] = ()
    ) -> None:
        if not callable(fn):
            raise TensorError(f"MapTables: fn must be a function from table to table, not {fn!r}.")
        if not isinstance(side_inputs, list | tuple):
            raise TensorError("MapTables: side_inputs must be a list, such as [beam.pvalue.AsSingleton(table)].")
        self.fn, self.keeps_rows = fn, check_flag("MapTables: keeps_rows", keeps_rows)
        self.adds_rows, self.traces_rows = not keeps_rows, keeps_rows

    def probe(self, empty: Chunk) -> None:
        """The function may need what only workers have."""

    def __call__(self, chunk: Chunk, /, *side_inputs: Any) -> Chunk:
        result = self.fn(chunk.table, *side_inputs)
        if not isinstance(result, pa.Table | pa.RecordBatch):
            raise TensorError(
                f"MapTables: the function returned {type(result).__name__}, not a pyarrow table or record batch. "
                "Return one; pyarrow.table() makes it from a dict or a data frame."
            )
        if self.keeps_rows and result.num_rows != len(chunk):
            raise TensorError(
                f"MapTables: the function made {result.num_rows} rows from {len(chunk)}. "
                "Return one row for each, or leave `keeps_rows` false."
            )
        return take_back(chunk, plain_table(result), self.keeps_rows)


def take_back(chunk: Chunk, table: pa.Table, keeps_rows: bool) -> Chunk:
    """Put a table in the place of a chunk's, with the marks that still hold, and count the difference."""
    if renamed := _renames(chunk.table.schema, table.schema):
        names = [renamed.get(name, name) for name in chunk.table.schema.names]
        chunk = with_columns(chunk, chunk.table.rename_columns(names), renamed=renamed)
    fields = [_marked(field, chunk.table.schema, table.schema.names) for field in table.schema]
    table = pa.Table.from_arrays(table.columns, schema=pa.schema(fields))
    if keeps_rows:
        bare = {field.name for field in fields if "" in (marks.mark_of(field, mark) for mark in _POINTERS)}
        known = {name: items_by_row(chunk.table, name, chunk.lengths) for name in bare & {*chunk.table.schema.names}}
        mapped = replace(chunk, table=table, lengths={name: n for name, n in known.items() if n is not None})
    else:
        added = table.num_rows - len(chunk)
        mapped = chunk.with_new_rows(table, count_rows(Fate.ADDED, added) + count_rows(Fate.DROPPED, -added))

    before, after = items_of(chunk), items_of(mapped)
    # The items of these are still there, but nothing tells them from padding any more.
    blurred = {f.name: before.pop(f.name) for f in fields if f.name in before.keys() - after and is_sequence(f.type)}
    if keeps_rows:
        padding = count_items(Fate.PADDED, count_padding(chunk.table, blurred))
        mapped = mapped.with_counts(count_items(Fate.OUT, blurred) + padding)
    else:
        mapped = replace(mapped, tally=rename_counts(mapped.tally, dict.fromkeys(blurred, GONE)))
    return mapped.with_counts(count_items(Fate.IN, after - before) + count_items(Fate.DROPPED, before - after))


def _renames(before: pa.Schema, after: pa.Schema) -> dict[str, str]:
    """Find padded columns and their lengths under new names. Only the schemas may tell, so that all chunks agree."""
    gone = [field for field in before if field.name not in after.names]
    new, renamed = [field for field in after if field.name not in before.names], {}
    for old in gone:
        alike = [field for field in new if _same_cells(old.type, field.type)]
        found = [field for field in alike if field.metadata == old.metadata]
        if not found and [old] == [f for f in gone if marks.has_padding(f) and _same_cells(old.type, f.type)]:
            found = [field for field in alike if not field.metadata] * (len(alike) == 1)
        if found and (marks.has_padding(old) or marks.mark_of(old, marks.DERIVED)):
            renamed[old.name] = found[0].name
            new = [field for field in new if field.name != found[0].name]
    return renamed


def _marked(field: pa.Field, before: pa.Schema, names: list[str]) -> pa.Field:
    """Restore the marks that rebuilding a table loses, and blank those that point to a column which is gone."""
    if field.name in before.names and _same_cells((old := before.field(field.name)).type, field.type):
        if not field.metadata and _same_shape(old.type, field.type):
            field = field.with_metadata(old.metadata or {})
        elif marks.has_padding(old):
            field = marks.with_marks(field, {k: marks.mark_of(old, k) for k in (*_POINTERS, marks.LEVELS, marks.SIDE)})
    lost = [mark for mark in _POINTERS if marks.mark_of(field, mark) not in (None, *names)]
    return marks.with_marks(field, dict.fromkeys(lost, "")) if lost else field


def _same_cells(first: pa.DataType, second: pa.DataType) -> bool:
    """Tell whether two types have the same width, or else the same shape."""
    if pa.types.is_fixed_size_list(first) and pa.types.is_fixed_size_list(second):
        return bool(first.list_size == second.list_size)
    return _same_shape(first, second)


def _same_shape(first: pa.DataType, second: pa.DataType) -> bool:
    """Compare types, but for the kind of list and whether items may be null, which other libraries do not keep."""
    if is_sequence(first) and is_sequence(second):
        return _same_shape(first.value_type, second.value_type)
    return bool(first == second)


def cast_table(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Return the schema's columns in its types, refusing to change a value but for rounding a float."""
    require_columns("ToTables", schema.names, table.schema.names)
    columns = []
    for field in schema:
        column = combined(table.column(field.name))
        if is_bfloat16(table.field(field.name)) and not _same_shape(column.type, field.type):
            column = widen_bfloat16(column)
        try:
            columns.append(conform(pa.table({field.name: column}), pa.schema([field])).column(0))
        except (TensorError, TypeError, AttributeError, pa.ArrowException) as error:
            raise TensorError(
                f"ToTables: column {field.name!r} is {column.type}, and {field.type} cannot hold its values. "
                "Change its type in `schema`."
            ) from error
    return pa.table(columns, schema=schema)
