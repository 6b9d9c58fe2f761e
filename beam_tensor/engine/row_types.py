"""Beam's schemas as Arrow's, and back.

Beam's own conversion is marked internal, and knows neither timestamps nor the fixed-size lists that padding makes.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Optional

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.portability.api import schema_pb2
from apache_beam.typehints.row_type import RowTypeConstraint
from apache_beam.typehints.schemas import schema_from_element_type
from apache_beam.utils.timestamp import Timestamp

from beam_tensor.arrow.bfloat16 import is_bfloat16
from beam_tensor.arrow.schemas import is_sequence
from beam_tensor.errors import TensorError

_ATOMS = {
    schema_pb2.BYTE: pa.int8(),
    schema_pb2.INT16: pa.int16(),
    schema_pb2.INT32: pa.int32(),
    schema_pb2.INT64: pa.int64(),
    schema_pb2.FLOAT: pa.float32(),
    schema_pb2.DOUBLE: pa.float64(),
    schema_pb2.STRING: pa.string(),
    schema_pb2.BOOLEAN: pa.bool_(),
    schema_pb2.BYTES: pa.binary(),
}
_INSTANTS = ("beam:logical_type:micros_instant:v1", "beam:logical_type:millis_instant:v1")
# Beam has no unsigned or half-width numbers, and its Avro sink no integers under 32 bits, so those are widened.
_HINTS = {
    **dict.fromkeys([pa.int8(), pa.uint8(), pa.int16(), pa.uint16(), pa.int32()], np.int32),
    **dict.fromkeys([pa.uint32(), pa.int64()], np.int64),
    **dict.fromkeys([pa.float16(), pa.float32()], np.float32),
    **dict.fromkeys([pa.string(), pa.large_string()], str),
    **dict.fromkeys([pa.binary(), pa.large_binary()], bytes),
    pa.float64(): np.float64,
    pa.bool_(): bool,
}


def beam_schema_of(element_type: Any) -> schema_pb2.Schema | None:
    try:
        return schema_from_element_type(element_type)
    except TypeError:  # Beam's way to say that there is none
        return None


def arrow_schema(schema: schema_pb2.Schema) -> pa.Schema:
    return pa.schema([pa.field(field.name, _arrow_type(field.type, field.name)) for field in schema.fields])


def row_hint(fields: pa.Schema | pa.StructType) -> RowTypeConstraint:
    return RowTypeConstraint.from_fields([(field.name, _hint(field, field)) for field in fields])


def as_beam_value(value: Any, type: pa.DataType) -> Any:
    """Return a value from `to_records` as Beam's row coder wants it."""
    if value is None or not (type.num_fields or pa.types.is_timestamp(type)):
        return value
    if pa.types.is_timestamp(type):
        return Timestamp(micros=pa.scalar(value, pa.timestamp("us", type.tz)).value)
    if pa.types.is_struct(type):
        return beam.Row(**{field.name: as_beam_value(value[field.name], field.type) for field in type})
    if pa.types.is_map(type):
        return {key: as_beam_value(item, type.item_type) for key, item in value.items()}
    inner = type.value_type
    return [as_beam_value(item, inner) for item in value] if inner not in _HINTS else value


def _arrow_type(type: schema_pb2.FieldType, column: str) -> pa.DataType:
    match type.WhichOneof("type_info"):
        case "atomic_type":
            return _ATOMS[type.atomic_type]
        case "array_type" | "iterable_type" as kind:
            return pa.list_(_arrow_type(getattr(type, kind).element_type, column))
        case "map_type":
            return pa.map_(_arrow_type(type.map_type.key_type, column), _arrow_type(type.map_type.value_type, column))
        case "row_type":
            return pa.struct(arrow_schema(type.row_type.schema))
        case "logical_type" if type.logical_type.urn in _INSTANTS:
            return pa.timestamp("us", "UTC")
    raise TensorError(
        f"FromRows: the Beam schema gives field {column!r} no type that Arrow has. Annotate the field, or set `schema`."
    )


def _hint(field: pa.Field, column: pa.Field) -> Any:
    type = field.type
    hint: Any
    if pa.types.is_map(type):
        hint = Mapping[_hint(type.key_field, column), _hint(type.item_field, column)]  # type: ignore[misc]
    elif is_sequence(type):
        hint = Sequence[_hint(type.value_field, column)]  # type: ignore[misc]
    elif pa.types.is_struct(type):
        hint = row_hint(type)
    elif pa.types.is_timestamp(type) and type.unit != "ns":
        hint = Timestamp
    elif type in _HINTS:
        hint = np.float32 if is_bfloat16(column) else _HINTS[type]
    else:
        raise TensorError(
            f"ToRows: column {column.name!r} holds {type}, which Beam schemas lack. "
            "Cast it with ToTables(schema), or leave out `row_type` to get dicts."
        )
    return Optional[hint] if field.nullable else hint  # noqa: UP045 (Beam's row hints have no `|`)
