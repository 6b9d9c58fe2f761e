"""Reading a chat in any of the ways that people store one, into one form.

In that form a message has a `role` and a `content`, which is text, or any JSON value in a tool's reply. It may also
have `reasoning_content`, a list of `tool_calls` and keys of its own.
"""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from beam_tensor.steps.tokenize.values import json_text, parsed, shown

Messages = list[dict[str, Any]]

ROLES = {"human": "user", "gpt": "assistant"}
# Any other role may be the model under another name, as `bing` and `bard` are in ShareGPT.
KNOWN_ROLES = ("system", "developer", "user", "assistant", "tool", "ipython", "function", "observation")
# ShareGPT's role for a turn whose text is the JSON of the assistant's tool calls.
CALLING_ROLE = "function_call"
# Templates read the reasoning under different names.
REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")
_TEXT_PARTS = ("text", "input_text", "output_text")
_START_OF_MESSAGES = re.compile(r"""\s*\[\s*\{\s*["'](role|content|from)["']\s*:""")


class BadChat(Exception):
    """Says why a chat cannot be trained on as it is, and what mends that."""

    def __init__(self, problem: str, mend: str = "Mend or filter out that row.") -> None:
        super().__init__(problem)
        self.problem, self.mend = problem, mend


class Chat(NamedTuple):
    messages: Messages
    # The messages that are marked as context, which get no labels.
    muted: tuple[int, ...] = ()
    # How many of the messages are the prompt.
    prompt_length: int = 0
    tools: list[dict[str, Any]] | None = None

    def after(self, prompt: "Chat") -> "Chat":
        """Put a prompt first. Some data sets repeat theirs in the chat, and it is then not doubled."""
        own, given = self.messages, prompt.messages
        for start in range(len(own) - len(given) + 1) if given else ():
            if all(map(_is_same, given, own[start:])) and (start == 0 or given[-1]["role"] == "user"):
                return self._replace(prompt_length=start + len(given))
        return Chat(given + own, tuple(len(given) + index for index in self.muted), len(given))


def read_chat(value: Any, roles: Mapping[str, str]) -> Chat:
    """Read a list of messages, or one. A ValueError says what is wrong with the value."""
    messages, muted = as_objects(value), []
    for index, message in enumerate(messages):
        role = message.get("role")
        is_plain = len(message) == 2 and type(message.get("content")) is str
        if not (is_plain and role in ("user", "assistant", "system") and role not in roles):
            if not _is_trained(message):
                muted.append(index)
            messages[index] = _read_message(message, roles)
    return Chat(messages, tuple(muted))


def is_plain_text(value: Any) -> bool:
    """Tell text from the JSON text of messages. Text that only starts as they do is taken for broken JSON."""
    if not isinstance(value, str):
        return False
    if not value.lstrip().startswith("["):
        return True
    try:
        items = as_objects(value)
    except ValueError:
        return not _START_OF_MESSAGES.match(value)
    return not items or not all(is_message(item) for item in items)


def is_message(keys: Any) -> bool:
    return ("role" in keys or "from" in keys) and any(key in keys for key in ("content", "value", "tool_calls"))


def as_objects(value: Any) -> list[dict[str, Any]]:
    """Return a list of objects, any part of which may be given as JSON text. One object is a list of one."""
    items = parsed(value)
    if isinstance(items, dict):
        return [items]
    if not isinstance(items, list):
        raise ValueError(f"is {shown(items)}, not a list")
    objects = [item if type(item) is dict else parsed(item) for item in items]
    for item in objects:
        if not isinstance(item, dict):
            raise ValueError(f"has the item {shown(item)}, which is not an object")
    return objects


def function_of(entry: Any) -> dict[str, Any] | None:
    """Return the part of a tool or a tool call that has its name, be that the entry itself or its `function`."""
    function = entry.get("function", entry) if isinstance(entry, dict) else None
    return function if isinstance(function, dict) and isinstance(function.get("name"), str) else None


def _is_same(one: dict[str, Any], other: dict[str, Any]) -> bool:
    texts = (str(message["content"]).strip() for message in (one, other))
    return one["role"] == other["role"] and one.get("tool_calls") == other.get("tool_calls") and len({*texts}) == 1


def _is_trained(message: dict[str, Any]) -> bool:
    flags = {key: message[key] for key in ("weight", "train") if message.get(key) is not None}
    for key, flag in flags.items():
        if flag not in (0, 1):
            raise ValueError(f"has a message with {key} {shown(flag)}, but a label can only be on (1) or off (0)")
    return all(flags.values())


def _read_message(given: dict[str, Any], roles: Mapping[str, str]) -> dict[str, Any]:
    more = {key: value for key, value in given.items() if value is not None and key not in ("weight", "train")}
    stored_role = more.pop("role" if "role" in more else "from", None)
    if not isinstance(stored_role, str):
        raise ValueError(f"has a message with the keys {list(given)} and no role")
    if more.get("tool_responses"):
        raise ValueError("has `tool_responses` inside a message, and not as messages with the role 'tool'")
    role = roles.get(stored_role, stored_role)
    content = more.pop("content" if "content" in more else "value", None)
    calls = _calls(more.pop("tool_calls", None)) + _calls(more.pop("function_call", None))
    if stored_role == CALLING_ROLE and role in (CALLING_ROLE, "assistant"):
        role, content, calls = "assistant", None, calls + _calls(content)
    thoughts = [thought for key in REASONING_KEYS if (thought := more.pop(key, None))][:1]
    if content is None and not calls and not thoughts:
        raise ValueError(f"has a message with the keys {list(given)} and no content")

    message = {"role": role, "content": _read_content(content, role, thoughts), **more}
    if thoughts:
        message["reasoning_content"] = "".join(it if isinstance(it, str) else _read_parts(it, []) for it in thoughts)
    if calls:
        message["tool_calls"] = calls
    return message


def _calls(value: Any) -> list[Any]:
    calls = parsed(value or None) or []
    return [parsed(call) for call in (calls if isinstance(calls, list) else [calls])]


def _read_content(content: Any, role: str, thoughts: list[Any]) -> Any:
    if content is None or isinstance(content, str):
        return content or ""
    is_parts = isinstance(content, list) and all(isinstance(part, dict) and _is_text_part(part) for part in content)
    if role == "tool" and isinstance(content, list | dict) and not (is_parts and content):
        return content
    return _read_parts(content, thoughts) if isinstance(content, list) else json_text(content)


def _read_parts(parts: Any, thoughts: list[Any]) -> str:
    """Join the parts that are text, and add those that are reasoning to `thoughts`."""
    texts = []
    for part in parts if isinstance(parts, list) else [parts]:
        if isinstance(part, str) or (isinstance(part, dict) and _is_text_part(part)):
            texts.append(part if isinstance(part, str) else part["text"])
        elif isinstance(part, dict) and part.get("type") == "thinking" and "thinking" in part:
            thoughts.append(part["thinking"])
        else:
            raise ValueError(f"has the content {shown(part)}, which is not text")
    return "".join(texts)


def _is_text_part(part: dict[str, Any]) -> bool:
    return isinstance(part.get("text"), str) and (part.get("type") in _TEXT_PARTS or len(part) == 1)
