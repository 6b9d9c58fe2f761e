"""Bringing a table to a given schema without changing a value."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from beam_tensor.arrow.layouts import as_entries, safe_to_take, value_indices, with_type
from beam_tensor.arrow.ragged import as_ragged, offsets_of
from beam_tensor.arrow.schemas import is_encoded, is_sequence, plain_schema, unify_unordered
from beam_tensor.errors import TensorError

Cast = Callable[[pa.Array, pa.DataType], pa.Array]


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
            columns.append(pa.chunked_array([conform_array(part, field.type) for part in parts], field.type))
        except pa.ArrowInvalid as error:
            raise TensorError(
                f"Column {field.name!r} is {column.type} here and {field.type} in the whole data set, "
                f"which cannot hold its values exactly: {error}. Give it one type everywhere."
            ) from error
    return pa.Table.from_arrays(columns, schema=schema)


def concatenate(tables: Sequence[pa.Table] | Sequence[pa.RecordBatch]) -> pa.Table:
    """Join plain tables, whose schemas may differ, without copying what already has the right type."""
    schema = tables[0].schema
    if any(table.schema != schema for table in tables):
        schema = unify_unordered(table.schema for table in tables)
        tables = [conform(table, schema) for table in tables]
    return pa.concat_tables(tables) if isinstance(tables[0], pa.Table) else pa.Table.from_batches(tables)


def conform_array(array: pa.Array, type: pa.DataType, cast: Cast = pa.Array.cast) -> pa.Array:
    """Return an array as `type`. `cast` converts the values that lie inside its lists and structs."""
    # Arrow's own cast misreads list views, crashes on lists of tensors and cannot decode a dictionary of lists,
    # so nested types are rebuilt here.
    if array.type == type:
        return array
    if pa.types.is_dictionary(type):
        return conform_array(array, type.value_type, cast).dictionary_encode()
    if is_encoded(array.type):
        values, indices = value_indices(array)
        return safe_to_take(conform_array(values, type, cast)).take(indices)
    if array.null_count == len(array) and (pa.types.is_null(array.type) or pa.types.is_null(type)):
        return pa.nulls(len(array), type)
    if isinstance(array.type, pa.BaseExtensionType):
        return conform_array(array.storage, type, cast)
    if isinstance(type, pa.BaseExtensionType):
        return pa.ExtensionArray.from_storage(type, conform_array(array, type.storage_type, cast))
    if pa.types.is_map(type):
        return with_type(conform_array(as_entries(array), pa.list_(type.field(0)), cast), type)
    if is_sequence(type):
        return _conform_lists(array, type, cast)
    if pa.types.is_struct(type):
        present = {field.name: array.field(index) for index, field in enumerate(array.type)}
        children = [conform_array(present.get(field.name, pa.nulls(len(array))), field.type, cast) for field in type]
        return pa.Array.from_buffers(type, len(array), [_validity(array)], children=children)
    if pa.types.is_integer(array.type) and pa.types.is_decimal(type):
        array = array.cast(pa.decimal128(20, 0))  # checked by value, where a direct cast goes by the type's range
    return cast(array, type)


def _conform_lists(array: pa.Array, type: pa.DataType, cast: Cast) -> pa.Array:
    items, lengths = as_ragged(array)
    items = conform_array(items, type.value_type, cast)
    buffers = [_validity(array)]
    if not pa.types.is_fixed_size_list(type):
        buffers.append(
            pa.array(offsets_of(lengths), pa.int64() if pa.types.is_large_list(type) else pa.int32()).buffers()[1]
        )
    elif (lengths != type.list_size).any():
        if (lengths != type.list_size).sum() != array.null_count:
            raise pa.ArrowInvalid(f"a row does not have {type.list_size} items")
        # A null row of a fixed-size list still takes up its cells.
        real = np.repeat(lengths > 0, type.list_size)
        items = safe_to_take(items).take(pa.array(np.cumsum(real) - 1, mask=~real))
    return pa.Array.from_buffers(type, len(array), buffers, children=[items])


def _validity(array: pa.Array) -> pa.Buffer | None:
    return pa.concat_arrays([array.is_valid()]).buffers()[1] if array.null_count else None  # a copy starts at bit 0
