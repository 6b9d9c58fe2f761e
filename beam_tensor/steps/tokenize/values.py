"""Columns of text, chats and tool definitions as Python values, which are all that a template or a tokenizer takes."""

import json
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import pyarrow as pa

from beam_tensor.arrow.layouts import as_entries
from beam_tensor.arrow.ragged import as_ragged, combined, offsets_of
from beam_tensor.arrow.schemas import is_sequence


def is_text(type: pa.DataType) -> bool:
    """A column that holds only nulls, or no rows, has the null type."""
    type = type.storage_type if isinstance(type, pa.JsonType) else type
    return type in (pa.string(), pa.large_string(), pa.string_view(), pa.null())


def holds_objects(type: pa.DataType) -> bool:
    """Whether this is an object or a list of objects, or may be their JSON text."""
    item = type.value_type if is_sequence(type) and not pa.types.is_map(type) else type
    return bool(is_text(item) or pa.types.is_struct(item) or pa.types.is_map(item))


def row_values(column: pa.ChunkedArray) -> list[Any]:
    """Return each row's Python value, or the ValueError of a row that holds no UTF-8 or no JSON where it should."""
    array = combined(column)
    try:
        return python_values(array)
    except ValueError:
        return [_value_or_error(array.take([row])) for row in range(len(array))]


def _value_or_error(one_row: pa.Array) -> Any:
    try:
        return python_values(one_row)[0]
    except UnicodeDecodeError:
        return ValueError("is not UTF-8")
    except ValueError as error:
        return error


def python_values(array: pa.Array) -> list[Any]:
    """Like `to_pylist`, but without the null fields of structs, which stand for keys that only other rows have."""
    values: list[Any]
    if pa.types.is_struct(array.type):
        values = [{} for _ in range(len(array))]
        for field, child in zip(array.type, array.flatten(), strict=True):
            name = field.name
            for entries, value in zip(values, python_values(child), strict=True):
                if value is not None:
                    entries[name] = value
    elif pa.types.is_map(array.type):
        key, item = array.type.key_field.name, array.type.item_field.name
        values = [{entry[key]: entry.get(item) for entry in row or ()} for row in python_values(as_entries(array))]
    elif is_sequence(array.type):
        items, lengths = as_ragged(array)
        flat = python_values(items)
        values = [flat[start:end] for start, end in pairwise(offsets_of(lengths).tolist())]
    elif isinstance(array.type, pa.JsonType):
        return [None if text is None else parsed(text) for text in array.storage.to_pylist()]
    else:
        return list(array.to_pylist())
    if array.null_count:
        return [value if valid else None for value, valid in zip(values, array.is_valid().to_pylist(), strict=True)]
    return values


def parsed(value: Any) -> Any:
    """Return what a JSON text says, and any other value as it is."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError) as error:
        raise ValueError(f"holds {shown(value)}, which is not JSON ({error})") from None


def json_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def shown(value: Any) -> str:
    return "null" if value is None else f"{value!r:.40}"


def strings_in(value: Any) -> Iterator[str]:
    """Yield every string in nested lists and objects, keys included."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from strings_in(item)


def with_strings(value: Any, change: Callable[[str], str]) -> Any:
    """Return a copy of nested lists and objects with every string changed, keys included."""
    if isinstance(value, dict):
        return {with_strings(key, change): with_strings(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [with_strings(item, change) for item in value]
    return change(value) if isinstance(value, str) else value
