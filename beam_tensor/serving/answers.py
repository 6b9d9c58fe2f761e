"""Giving an answer the types in which the loader gives the job's output."""

from contextlib import suppress

import pyarrow as pa

from beam_tensor.arrow.conform import conform_array


def in_stored_types(table: pa.Table, output: pa.Schema) -> pa.Table:
    """For a manifest without the input's schema, where only the output tells how wide the numbers were."""
    for stored in output:
        if (index := table.schema.get_field_index(stored.name)) >= 0:
            with suppress(pa.ArrowException):
                parts = [conform_array(part, stored.type) for part in table.column(index).chunks]
                field = table.field(index).with_type(stored.type)
                table = table.set_column(index, field, pa.chunked_array(parts, stored.type))
    return table


def as_read_from_parquet(table: pa.Table) -> pa.Table:
    """Parquet has no times in seconds, so the loader gives them in milliseconds."""
    for index, field in enumerate(table.schema):
        if (type := _in_milliseconds(field.type)) != field.type:
            table = table.set_column(index, field.with_type(type), table.column(index).cast(type))
    return table


def _in_milliseconds(type: pa.DataType) -> pa.DataType:
    if isinstance(type, pa.TimestampType):
        return pa.timestamp("ms", type.tz) if type.unit == "s" else type
    if isinstance(type, pa.StructType):
        return pa.struct(field.with_type(_in_milliseconds(field.type)) for field in type)
    if isinstance(type, pa.ListType | pa.FixedSizeListType):
        return pa.list_(type.value_field.with_type(_in_milliseconds(type.value_type)), getattr(type, "list_size", -1))
    return type
