"""Rows as JSON Lines, and back. The text of each column is made whole, from the text of the values inside it."""

import json
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_tensor.arrow.byte_strings import Bytes, as_strings, open_strings
from beam_tensor.arrow.conform import conform_array
from beam_tensor.arrow.layouts import as_entries
from beam_tensor.arrow.ragged import allocate, as_lists, as_ragged, combined
from beam_tensor.arrow.schemas import is_sequence
from beam_tensor.errors import TensorError

_TEXT = pa.large_string()
# JSON has no words for these. Python, pandas, pyarrow and DuckDB all read the ones that Python writes.
_NOT_FINITE = {"nan": "NaN", "inf": "Infinity"}


def encode(table: pa.Table) -> Bytes:
    if not table.num_columns:
        return np.frombuffer(b"{}\n" * len(table), np.uint8)
    return open_strings(_objects(table.schema.names, list(map(combined, table.columns)), "}\n"))[0]


def decode(content: pa.Buffer, schema: pa.Schema) -> pa.Table:
    import pyarrow.json

    written = pa.schema((field.name, _written_type(field.type)) for field in schema)
    table = pyarrow.json.read_json(
        pa.BufferReader(content if content.size else b"\n"),
        pyarrow.json.ReadOptions(use_threads=False, block_size=content.size + 1),
        pyarrow.json.ParseOptions(written, unexpected_field_behavior="error"),
    )
    columns = [conform_array(combined(table[field.name]), field.type, _restore) for field in schema]
    return pa.Table.from_arrays(columns, schema=schema)


def _values(array: pa.Array) -> pa.Array:
    """Return the JSON text of each value."""
    if isinstance(array.type, pa.BaseExtensionType):
        return _values(array.storage)
    if pa.types.is_map(array.type):
        array = as_entries(array)
    elif not pa.types.is_nested(array.type):
        array = _as_written(array, _written_type(array.type))
    texts = _present_values(array)
    return pc.if_else(array.is_valid(), texts, pa.scalar("null", _TEXT)) if array.null_count else texts


def _present_values(array: pa.Array) -> pa.Array:
    if pa.types.is_struct(array.type):
        fields = [array.field(index) for index in range(array.type.num_fields)]
        return _objects(array.type.names, fields, "}") if fields else pa.repeat(pa.scalar("{}", _TEXT), len(array))
    if is_sequence(array.type):
        items, lengths = as_ragged(array)
        lists = as_lists(_values(items), lengths, pa.large_list(_TEXT))
        return _joined("[", pc.binary_join(lists, pa.scalar(",", _TEXT)), "]")
    if array.type == pa.string():
        return _strings(array)
    return _floats(array) if array.type == pa.float64() else array.cast(_TEXT)


def _objects(names: Sequence[str], columns: Sequence[pa.Array], end: str) -> pa.Array:
    parts: list[str | pa.Array] = []
    for name, column in zip(names, columns, strict=True):
        parts += [f"{',' if parts else '{'}{json.dumps(name, ensure_ascii=False)}:", _values(column)]
    return _joined(*parts, end)


def _joined(*parts: str | pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*(pa.scalar(it, _TEXT) if isinstance(it, str) else it for it in (*parts, "")))


def _strings(array: pa.Array) -> pa.Array:
    from beam_tensor.kernels import json_strings  # here, so that reading does not load Numba

    data, offsets = open_strings(array)
    out, edges = allocate((json_strings.MAX_GROWTH * len(data) + 2 * len(array),)), np.zeros(len(array) + 1, np.int64)
    json_strings.quote(data, offsets, out, edges[1:])
    return as_strings(out, edges, _TEXT)


def _floats(array: pa.Array) -> pa.Array:
    """Arrow writes the shortest digits that give the same float. It writes 1.0 as 1, which is read as an integer."""
    texts = array.cast(_TEXT)
    texts = pc.if_else(pc.ascii_is_decimal(pc.ascii_ltrim(texts, "-")), _joined(texts, ".0"), texts)
    for word, spelling in _NOT_FINITE.items() if pc.is_finite(array).false_count else ():
        texts = pc.replace_substring(texts, word, spelling)
    return texts


def _written_type(type: pa.DataType) -> pa.DataType:
    """Return the type that has the same values in the forms that JSON has."""
    if isinstance(type, pa.BaseExtensionType):
        return _written_type(type.storage_type)
    if pa.types.is_map(type):
        return pa.list_(_written_type(type.field(0).type))
    if is_sequence(type):
        return pa.list_(_written_type(type.value_type))
    if pa.types.is_struct(type):
        return pa.struct([(field.name, _written_type(field.type)) for field in type])
    if pa.types.is_integer(type) or pa.types.is_boolean(type) or pa.types.is_decimal(type):
        return type
    if pa.types.is_floating(type):
        return pa.float64()  # so that a reader without the schema gets the very value of a narrower float
    if pa.types.is_duration(type):
        return pa.int64()
    if type in (pa.string(), pa.large_string(), pa.null()) or _is_time(type):
        return pa.string()
    raise pa.ArrowNotImplementedError(f"JSON has no {type}")


def _is_time(type: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(type) or pa.types.is_date(type) or pa.types.is_time(type))


def _as_written(array: pa.Array, type: pa.DataType) -> pa.Array:
    if not _is_time(array.type):
        return array.cast(type)
    in_utc = array.cast(pa.timestamp(array.type.unit, "UTC")) if getattr(array.type, "tz", None) else array
    texts = pc.replace_substring(in_utc.cast(type), " ", "T")
    try:
        _restore(texts, array.type)
    except pa.ArrowInvalid as error:
        raise TensorError(
            "WriteTensors: jsonl holds times of the years 0 to 9999, and one is outside them. "
            "Check its unit, or choose another `format`."
        ) from error
    return texts


def _restore(array: pa.Array, type: pa.DataType) -> pa.Array:
    if pa.types.is_time(type):
        array = pc.binary_join_element_wise("1970-01-01T", array, "").cast(pa.timestamp(type.unit))
    return array.cast(type)
