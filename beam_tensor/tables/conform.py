"""Bringing a table to a given schema without changing a value."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from beam_tensor.errors import TensorError
from beam_tensor.tables.ragged import as_ragged, null_mask, offsets_of
from beam_tensor.tables.schemas import is_sequence, plain_schema, unify_unordered


def plain_table(table: pa.Table | pa.RecordBatch) -> pa.Table:
    """Return a table in the types that rows travel in."""
    return conform(table, plain_schema(table.schema))


def conform(table: pa.Table | pa.RecordBatch, schema: pa.Schema) -> pa.Table:
    """Return the schema's columns from `table`, matched by name. One that the table lacks is null."""
    names, columns = set(table.schema.names), []
    for field in schema:
        column = table.column(field.name) if field.name in names else pa.nulls(table.num_rows)
        parts = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
        try:
            columns.append(pa.chunked_array([_conform(part, field.type) for part in parts], field.type))
        except pa.ArrowInvalid as error:
            raise TensorError(
                f"Column {field.name!r} is {column.type} here and {field.type} in the whole data set, "
                f"which cannot hold its values exactly: {error}. Give it one type everywhere."
            ) from error
    return pa.Table.from_arrays(columns, schema=schema)


def concatenate(tables: Sequence[pa.Table] | Sequence[pa.RecordBatch]) -> pa.Table:
    """Join plain tables, whose schemas may differ, into one with contiguous columns."""
    schema = tables[0].schema
    if any(table.schema != schema for table in tables):
        schema = unify_unordered(table.schema for table in tables)
        tables = [conform(table, schema) for table in tables]
    joined = pa.concat_tables(tables) if isinstance(tables[0], pa.Table) else pa.Table.from_batches(tables)
    return joined.combine_chunks()


def _conform(array: pa.Array, type: pa.DataType) -> pa.Array:
    # Arrow's own cast misreads list views and cannot decode a dictionary of lists, so nested types are rebuilt here.
    if array.type == type:
        return array
    if pa.types.is_null(array.type):
        return pa.nulls(len(array), type)
    if pa.types.is_dictionary(array.type):
        return _conform(array.dictionary, type).take(array.indices)
    if pa.types.is_run_end_encoded(array.type):
        return _conform(pc.run_end_decode(array), type)
    if isinstance(array.type, pa.BaseExtensionType):
        return _conform(array.storage, type)
    if isinstance(type, pa.BaseExtensionType):
        return pa.ExtensionArray.from_storage(type, _conform(array, type.storage_type))
    if pa.types.is_map(type):
        return _conform(array.view(pa.list_(array.type.field(0))), pa.list_(type.field(0))).view(type)
    if is_sequence(type):
        items, lengths = as_ragged(array)
        lists = pa.LargeListArray.from_arrays(
            offsets_of(lengths),
            _conform(items, type.value_type),
            pa.large_list(type.value_field),
            mask=null_mask(array),
        )
        return lists.cast(type)
    if pa.types.is_struct(type):
        present = {field.name: array.field(index) for index, field in enumerate(array.type)}
        children = [_conform(present.get(field.name, pa.nulls(len(array))), field.type) for field in type]
        return pa.StructArray.from_arrays(children, fields=list(type), mask=null_mask(array))
    return array.cast(type)
