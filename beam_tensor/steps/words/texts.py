"""The texts that a column holds, whether it is text, a list of texts or a chat."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_tensor.arrow.ragged import Indices, as_ragged
from beam_tensor.arrow.schemas import is_sequence

_SPEAKERS = ("role", "from")
# The keys of a message, or of a part of one, whose values nobody said.
_UNSAID = (*_SPEAKERS, "type", "id", "tool_call_id")
_SYSTEM_ROLES = ("system", "developer")
# The reader keeps chats with tool calls as JSON text.
_START_OF_CHAT = r'^\s*\[?\s*\{\s*"(role|from|content|value)"\s*:'


class Texts(NamedTuple):
    """Texts without nulls, and the row of each. The rows never fall."""

    values: pa.LargeStringArray
    rows: Indices


def is_text(type: pa.DataType) -> bool:
    if pa.types.is_dictionary(type):
        return is_text(type.value_type)
    return type in (pa.string(), pa.large_string(), pa.string_view())


def holds_text(type: pa.DataType) -> bool:
    if isinstance(type, pa.BaseExtensionType):
        return holds_text(type.storage_type)
    if pa.types.is_struct(type):
        return any(holds_text(field.type) for field in type if field.name not in _UNSAID)
    return holds_text(type.value_type) if is_sequence(type) else is_text(type)


def texts_of(array: pa.Array, *, with_system: bool) -> Texts:
    """Return each row's texts in order. `with_system` says whether a chat's system prompt is one of them."""
    if not holds_text(array.type) or not len(array):
        return Texts(pa.array([], pa.large_string()), np.zeros(0, np.int64))
    if isinstance(array, pa.ExtensionArray):
        return texts_of(array.storage, with_system=with_system)
    if is_sequence(array.type):
        items, lengths = as_ragged(array)
        values, owners = texts_of(items, with_system=with_system)
        return Texts(values, np.repeat(np.arange(len(array)), lengths)[owners])
    if pa.types.is_struct(array.type):
        return _texts_of_messages(array, with_system)
    values, rows = array.cast(pa.large_string()), np.arange(len(array))
    if values.null_count:
        values, rows = values.drop_null(), rows[np.asarray(values.is_valid())]
    return _with_chats_opened(Texts(values, rows), with_system)


def _texts_of_messages(messages: pa.StructArray, with_system: bool) -> Texts:
    fields = dict(sorted(zip(messages.type.names, messages.flatten(), strict=True), key=lambda field: field[0]))
    texts = _merged([texts_of(field, with_system=True) for name, field in fields.items() if name not in _UNSAID])
    for name in () if with_system else _SPEAKERS:
        if name in fields and is_text(fields[name].type):
            is_system = np.asarray(pc.is_in(fields[name].cast(pa.string()), pa.array(_SYSTEM_ROLES)))
            texts = _chosen(texts, ~is_system[texts.rows])
    return texts


def _with_chats_opened(texts: Texts, with_system: bool) -> Texts:
    is_chat = np.asarray(pc.match_substring_regex(texts.values, _START_OF_CHAT))
    if not is_chat.any():
        return texts
    chats = _chosen(texts, is_chat)
    said = [_said_in_json(text, with_system) for text in chats.values.to_pylist()]
    # JSON can spell half a surrogate pair, which is not UTF-8.
    values = pa.array([text.encode(errors="replace") for chat in said for text in chat], pa.large_string())
    return _merged([_chosen(texts, ~is_chat), Texts(values, np.repeat(chats.rows, list(map(len, said))))])


def _said_in_json(text: str, with_system: bool) -> list[str]:
    try:
        return list(_said(json.loads(text), with_system))
    except (ValueError, RecursionError):  # it only begins as a chat does
        return [text]


def _said(value: Any, with_system: bool) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _said(item, with_system)
    elif isinstance(value, dict):
        if with_system or not any(value.get(name) in _SYSTEM_ROLES for name in _SPEAKERS):
            yield from _said([value[key] for key in sorted(value) if key not in _UNSAID], True)
    elif isinstance(value, str):
        yield value


def _chosen(texts: Texts, chosen: np.ndarray) -> Texts:
    return texts if chosen.all() else Texts(texts.values.filter(chosen), texts.rows[chosen])


def _merged(parts: list[Texts]) -> Texts:
    if len(parts) == 1:
        return parts[0]
    rows = np.concatenate([part.rows for part in parts])
    order = np.argsort(rows, kind="stable")
    return Texts(pa.concat_arrays([part.values for part in parts]).take(order), rows[order])
