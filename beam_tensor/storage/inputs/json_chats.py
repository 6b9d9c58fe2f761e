"""Which keys of JSON Lines hold chats or tools that must be kept as JSON text.

The arguments of tool calls differ from call to call. One struct for all would reorder their keys and turn 2 into 2.0.
"""

import json
from contextlib import suppress

import pyarrow as pa

from beam_tensor.kernels.json_lines import DROP, KEEP
from beam_tensor.storage.inputs.json_keys import Members
from beam_tensor.storage.inputs.text import BadLine

_FREE_FORM = {"arguments", "parameters", "input", "input_schema", "content"}
_SPEAKERS = {"role", "from"}
_TOOL_PARTS = {"function", "parameters", "input_schema", "arguments"}


def has_free_form(type: pa.DataType) -> bool:
    """Tell whether a type is that of messages or tools, with objects inside whose keys their author chose."""
    return is_chat_type(type) and _holds_free_form(type)


def is_chat_type(type: pa.DataType) -> bool:
    return pa.types.is_list(type) and pa.types.is_struct(type.value_type) and _is_entry(set(type.value_type.names))


def has_chats(text: bytes, name: str) -> bool:
    """Tell whether a key holds a list of messages or tools in some of these lines."""
    with suppress(BadLine, ValueError, RecursionError):
        for line in Members(text).copy(lambda key: KEEP if key == name else DROP).splitlines():
            entries = json.loads(line).get(name)
            if isinstance(entries, list) and any(isinstance(one, dict) and _is_entry(set(one)) for one in entries):
                return True
    return False


def _is_entry(keys: set[str]) -> bool:
    return bool(keys & _SPEAKERS or (keys & _TOOL_PARTS and keys & {"name", "function"}))


def _holds_free_form(type: pa.DataType) -> bool:
    fields = [type.field(index) for index in range(type.num_fields)]
    return any((f.name in _FREE_FORM and pa.types.is_struct(f.type)) or _holds_free_form(f.type) for f in fields)
