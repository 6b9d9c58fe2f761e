"""Turning lines of JSON into Arrow with pyarrow's reader, without the values that it would change on the way.

Its own types turn hashes from 2^63 into floats, and drop the zone of a time. Both it and DuckDB's reader round
9007199254740993 beside a fraction, and DuckDB's makes JSON text of a column whose kind changes, all without a word.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from beam_tensor.arrow.schemas import is_sequence
from beam_tensor.storage.inputs.json_keys import KindsClash, check_key_count
from beam_tensor.storage.inputs.text import BadLine

_CLASH = re.compile(r"Column\(/(.*)\) changed from (\w+) to (\w+)")
_ROW = re.compile(r"in row (\d+)$")
_MISFIT = re.compile(r"Failed to convert JSON to (\w+), couldn't parse: ?(.*)")
_LONG_INTEGER = re.compile(rb"[:,\[]\s*-?[0-9]{16,}\s*[,\]}]")
_LONE_SURROGATE = re.compile(rb"\\u[dD][c-fC-F](?<!\\u[dD][89abAB]..\\u..)")
_EXACT_IN_DOUBLE = 2.0**53
# Stands for integers of which none is negative, until all lines have shown whether they are int64 or uint64.
_NATURAL = pa.uint32()

Keys = tuple[str, ...]  # the way to a value: keys of objects, and [] for the items of a list


def infer(text: bytes) -> tuple[pa.Schema, int, int]:
    """Return the types of some lines, to be widened and then settled, their rows, and their decoded size."""
    # Only types are kept from this table: Arrow builds a list wrongly if it meets a null item before any other.
    table = _read(text, None)
    ranges = list(_ranges(table, lambda type: type in (pa.int64(), pa.float64())))
    signed = {keys for keys, least, _ in ranges if least < 0}
    unsigned = {keys for keys, _, most in ranges if most >= 2.0**63 and _is_unsigned(text, table.schema, keys)}

    def exact(keys: Keys, type: pa.DataType) -> pa.DataType:
        if type == pa.int64() and keys not in signed:
            return _NATURAL
        return pa.uint64() if keys in unsigned else pa.string() if pa.types.is_timestamp(type) else type

    return _retype(table.schema, exact), table.num_rows, table.get_total_buffer_size()


def widen(known: pa.Schema, found: pa.Schema) -> pa.Schema:
    return pa.schema(_widen(pa.struct(known), pa.struct(found), ()))


def settle(schemas: Sequence[pa.Schema]) -> list[pa.Schema]:
    numbers: dict[Keys, pa.DataType] = {}
    leaves_by_file: list[set[Keys]] = []

    def note(keys: Keys, type: pa.DataType) -> pa.DataType:
        leaves_by_file[-1].add(keys)
        if _is_number(type):
            numbers[keys] = _widen(numbers.get(keys, type), type, keys)
        return type

    def settled(keys: Keys, type: pa.DataType) -> pa.DataType:
        return type if not _is_number(type) else pa.int64() if numbers[keys] == _NATURAL else numbers[keys]

    for schema in schemas:
        leaves_by_file.append(set())
        _retype(schema, note)
    check_key_count(Counter(keys[0] for keys in set().union(*leaves_by_file)), max(map(len, leaves_by_file)))
    return [_retype(schema, settled) for schema in schemas]


def check_grammar(text: bytes) -> None:
    _read(text, pa.schema([]))


def check_unicode(text: bytes) -> None:
    """Refuse bytes that are not UTF-8, and escapes of half a character, in lines whose grammar is sound."""
    try:
        text.decode()
        for line in filter(_LONE_SURROGATE.search, text.split(b"\n") if _LONE_SURROGATE.search(text) else ()):
            json.dumps(_load(line), ensure_ascii=False).encode()
    except UnicodeError as error:
        raise BadLine("the text is not UTF-8. Save the file as UTF-8.") from error


def parse(schema: pa.Schema, text: bytes) -> pa.Table:
    """Return the schema's columns, in types that convert to the schema's own."""
    table = _read(text, _retype(schema, _parsed_type))
    try:
        table.validate(full=True)
    except pa.ArrowInvalid as error:
        raise BadLine("the text is not UTF-8. Save the file as UTF-8.") from error
    doubles = _ranges(table, pa.types.is_floating)
    if doubtful := {keys for keys, least, most in doubles if max(-least, most) >= _EXACT_IN_DOUBLE}:
        for line in filter(_LONG_INTEGER.search, text.splitlines()):
            _check_exact(_load(line), (), doubtful)
    return table


def _read(text: bytes, schema: pa.Schema | None) -> pa.Table:
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(text or b"\n"),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1),
            pyarrow.json.ParseOptions(schema, unexpected_field_behavior="infer" if schema is None else "ignore"),
        )
        _retype(table.schema, lambda keys, type: type)  # decodes every key
    except UnicodeDecodeError as error:
        raise BadLine("a key is not UTF-8. Save the file as UTF-8.") from error
    except pa.ArrowInvalid as error:
        if clash := _CLASH.search(str(error)):
            raise _clash(*clash.groups()) from error
        if misfit := _MISFIT.search(str(error)):
            raise BadLine(
                f"{misfit[2]} is not {misfit[1]}, as its column is. Declare another type in `types`."
            ) from error
        reason = re.sub(r"^JSON parse error: |\.? in row \d+$|\.$", "", str(error))
        fault, row = BadLine(f"the JSON is not valid: {reason}. Mend or remove that line."), _ROW.search(str(error))
        raise (fault.near(int(row[1])) if row else fault) from error
    return table


def _clash(key: str, before: str, now: str) -> BadLine:
    return KindsClash(
        f"{key!r} changes from {before} to {now}. "
        "Give it one type, leave it out of `columns`, or add it to `json_columns`. "
        "To set the odd rows aside, declare its type in `types`, and set `bad_rows` to drop.",
        key.partition("/")[0],
    )


def _load(line: bytes) -> Any:
    try:
        return json.loads(line.decode(errors="replace"))
    except ValueError as error:
        raise BadLine("there is not exactly one JSON object. Write one object on each line.") from error


def _retype(schema: pa.Schema, change: Callable[[Keys, pa.DataType], pa.DataType]) -> pa.Schema:
    """Return a schema of plain lists and structs, with `change` applied to the types inside them."""

    def visit(keys: Keys, type: pa.DataType) -> pa.DataType:
        if isinstance(type, pa.BaseExtensionType):
            return visit(keys, type.storage_type)
        if is_sequence(type):
            return pa.list_(visit((*keys, "[]"), type.value_type))
        if pa.types.is_struct(type):
            return pa.struct({field.name: visit((*keys, field.name), field.type) for field in type})
        return change(keys, type)

    return pa.schema(visit((), pa.struct(schema)))


def _parsed_type(keys: Keys, type: pa.DataType) -> pa.DataType:
    if pa.types.is_floating(type):
        return pa.float64()
    if pa.types.is_integer(type) or pa.types.is_decimal(type):
        return type if type == pa.uint64() else pa.int64()
    # A type that JSON lacks came from another file, so here it has only nulls, which Arrow miscounts if told so.
    return type if type == pa.bool_() else pa.string()


def _widen(known: pa.DataType, found: pa.DataType, keys: Keys) -> pa.DataType:
    if known == found or pa.types.is_null(found):
        return known
    if pa.types.is_null(known):
        return found
    if _kind(known) != _kind(found):
        raise _clash("/".join(keys), _kind(known), _kind(found))
    if pa.types.is_list(known):
        return pa.list_(_widen(known.value_type, found.value_type, (*keys, "[]")))
    if pa.types.is_struct(known):
        types = {field.name: field.type for field in known}
        for field in found:
            types[field.name] = _widen(types.get(field.name, pa.null()), field.type, (*keys, field.name))
        return pa.struct(types)
    return found if known == _NATURAL else known if found == _NATURAL else pa.float64()


def _is_number(type: pa.DataType) -> bool:
    return type in (_NATURAL, pa.int64(), pa.uint64(), pa.float64())


def _kind(type: pa.DataType) -> str:
    if pa.types.is_nested(type):
        return "array" if pa.types.is_list(type) else "object"
    return {pa.string(): "string", pa.bool_(): "boolean"}.get(type, "number")


def _ranges(table: pa.Table, chosen: Callable[[pa.DataType], bool]) -> Iterator[tuple[Keys, float, float]]:
    """Yield the least and the greatest of the numbers of the chosen types."""

    def visit(keys: Keys, array: pa.Array) -> Iterator[tuple[Keys, float, float]]:
        if pa.types.is_list(array.type):
            yield from visit((*keys, "[]"), array.values)
        elif pa.types.is_struct(array.type):
            for index, field in enumerate(array.type):
                yield from visit((*keys, field.name), array.field(index))
        elif chosen(array.type):
            extremes = pc.min_max(array).as_py()
            yield keys, extremes["min"] or 0, extremes["max"] or 0

    for name, column in zip(table.schema.names, table.columns, strict=True):
        for part in column.chunks:
            yield from visit((name,), part)


def _is_unsigned(text: bytes, schema: pa.Schema, keys: Keys) -> bool:
    """Tell whether numbers that Arrow took for doubles are all uint64, as hashes are."""
    with suppress(BadLine):
        column = pa.schema([schema.field(keys[0])])
        _read(text, _retype(column, lambda at, type: pa.uint64() if at == keys else _parsed_type(at, type)))
        return True
    return False


def _check_exact(value: Any, keys: Keys, doubles: set[Keys]) -> None:
    if isinstance(value, dict):
        for key, inner in value.items():
            _check_exact(inner, (*keys, key), doubles)
    elif isinstance(value, list):
        for inner in value:
            _check_exact(inner, (*keys, "[]"), doubles)
    elif keys in doubles and isinstance(value, int) and float(value) != value:
        raise BadLine(
            f"{'/'.join(keys)!r} holds {value}, which would be rounded: only float64 spans all of its values. "
            "Write them as strings, or leave it out of `columns`."
        )
