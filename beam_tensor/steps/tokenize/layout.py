"""What a template makes of all chats of one shape, found by rendering that shape with a placeholder for each text.

A placeholder is unlike any other text, so this shows for certain whether each text is written, and whether the turns
that were found hold the right ones. Most chats share a few shapes, so the work is done only a few times.
"""

import re
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from beam_tensor.steps.tokenize.dialect import CALL_ID, NAME, Dialect, sample_call, sample_tool
from beam_tensor.steps.tokenize.messages import BadChat, Chat, Messages, function_of
from beam_tensor.steps.tokenize.spans import Spans
from beam_tensor.steps.tokenize.turn_style import TurnsNotFound
from beam_tensor.steps.tokenize.turns import Method, TurnFinder
from beam_tensor.steps.tokenize.values import json_text, parsed

OTHER_TEMPLATE = "Pass a `template` that writes it, or remove it from the data."
_NO_TOOLS = "Use a model or a `template` that knows tools, or leave out `tools_column`."
_NO_REASONING = (
    "Use a model or a `template` that writes reasoning, or keep only what is said, with a Compute of "
    "`list_transform(messages, lambda m: {role: m.role, content: regexp_replace(m.content, '(?s).*</think>', '')})`."
)
_PREFIX = "5920461837"
_CONTENT, _REASONING, _FIRST_CALL = range(3)
_PLACEHOLDER = re.compile(_PREFIX + r"(\d{7})(\d{4})")
_TOOLS = _PREFIX[::-1]
# The keys of a message that differ from chat to chat without changing what else a template writes.
_IDENTIFIERS = {"name": NAME, "tool_call_id": CALL_ID, "id": CALL_ID}


class Shape(NamedTuple):
    # For each message, its role if it has only that and a content, and otherwise its JSON without the texts.
    messages: tuple[str | tuple[str], ...]
    has_tools: bool
    # The messages whose place in the text is wanted.
    turns: tuple[int, ...]


class Layout(NamedTuple):
    method: Method
    # The messages whose reasoning, and those whose content, is left out because later turns follow.
    without_reasoning: frozenset[int]
    without_content: frozenset[int]
    # The template's own text around the contents of the messages in `order`. None if the chat has further texts.
    pieces: list[str] | None
    order: list[int]
    # Each edge of a turn, as the number of contents and of other characters before it.
    edges: list[tuple[int, int]]

    def spans_in(self, text: str, messages: Messages) -> Spans | None:
        """Return the turns' spans if the text is just this layout with the contents in it, whole or trimmed."""
        if self.pieces is None:
            return None
        contents, parts = [messages[index]["content"] for index in self.order], self.pieces.copy()
        parts[1::2] = contents
        if "".join(parts) != text:
            parts[1::2] = contents = [content.strip() for content in contents]
            if "".join(parts) != text:
                return None
        lengths = [0, *accumulate(map(len, contents))]
        edges = [lengths[count] + offset for count, offset in self.edges]
        return list(zip(edges[::2], edges[1::2], strict=True))


def shape_of(chat: Chat, turns: Sequence[int], template_source: str) -> Shape:
    messages = [
        it["role"]
        if len(it) == 2 and type(text := it["content"]) is str and text and not text.isspace()
        else (json_text(_without_texts(it, template_source)),)
        for it in chat.messages
    ]
    return Shape(tuple(messages), bool(chat.tools), tuple(turns))


def learn_layout(shape: Shape, dialect: Dialect, finder: TurnFinder) -> Layout:
    chat = [_with_placeholders(message, index) for index, message in enumerate(shape.messages)]
    messages = dialect.messages(chat)
    variables = {"tools": dialect.tools([sample_tool(_TOOLS)])} if shape.has_tools else {}
    text = finder.render(messages, variables)
    if shape.has_tools and _TOOLS not in text:
        raise BadChat("the template does not write the list of tools", _NO_TOOLS)
    left_out = _left_out(chat, text, dialect, variables)
    method, spans = _find_turns(text, messages, shape.turns, variables, finder, dialect)

    found = list(_PLACEHOLDER.finditer(text))
    is_plain = not shape.has_tools and all(isinstance(message, str) for message in shape.messages)
    pieces = [piece for own in _PLACEHOLDER.split(text)[::3] for piece in (own, "")][:-1] if is_plain else None
    starts, edges = [match.start() for match in found], [edge for span in spans for edge in span]
    counts, width = [bisect_left(starts, edge) for edge in edges], len(_placeholder(0, 0))
    places = [(count, edge - count * width) for count, edge in zip(counts, edges, strict=True)]
    return Layout(method, *left_out, pieces, [int(match[1]) for match in found], places)


def _without_texts(message: Mapping[str, Any], template_source: str) -> dict[str, Any]:
    """Return a message with null for each text, and without the keys that the template never names."""
    shape = {key: _IDENTIFIERS.get(key, value) for key, value in message.items() if key in template_source}
    content = message["content"]
    shape |= {"role": message["role"], "content": "" if isinstance(content, str) and not content.strip() else None}
    if "reasoning_content" in message:
        shape["reasoning_content"] = None
    if "tool_calls" in message:
        shape["tool_calls"] = [None if function_of(call) else call for call in message["tool_calls"]]
    return shape


def _with_placeholders(shape: str | tuple[str], index: int) -> dict[str, Any]:
    message: dict[str, Any] = {"role": shape, "content": None} if isinstance(shape, str) else parsed(shape[0])
    for key, part in (("content", _CONTENT), ("reasoning_content", _REASONING)):
        if message.get(key, "") is None:
            message[key] = _placeholder(index, part)
    if "tool_calls" in message:
        calls = enumerate(message["tool_calls"], _FIRST_CALL)
        message["tool_calls"] = [sample_call(_placeholder(index, part)) if it is None else it for part, it in calls]
    return message


def _placeholder(index: int, part: int) -> str:
    return f"{_PREFIX}{index:07}{part:04}"


def _left_out(
    chat: Messages, text: str, dialect: Dialect, variables: Mapping[str, Any]
) -> tuple[frozenset[int], frozenset[int]]:
    """Return the earlier turns without their reasoning and without their content. Any other loss is a fault."""
    written = {match[0] for match in _PLACEHOLDER.finditer(text)}
    without_reasoning, without_content = set(), set()
    for index, message in enumerate(chat):
        role, content = message["role"], message["content"]
        if content and content not in written:
            if "tool_calls" not in message:
                mend = "Map that role to one that the template knows with `roles`, or pass another `template`."
                raise BadChat(f"the template does not write message {index}, whose role is {role!r}", mend)
            # The template of gpt-oss takes what is said along with a call for reasoning.
            if content not in dialect.template.render(dialect.messages(chat[: index + 1]), **variables):
                raise BadChat(f"the template does not write the content of message {index}, a call", OTHER_TEMPLATE)
            without_content.add(index)
        for part, call in enumerate(message.get("tool_calls", ()), _FIRST_CALL):
            is_written = _placeholder(index, part) in written
            if not is_written and (function_of(call) or "tool_calls" not in dialect.template.source):
                raise BadChat(f"the template does not write a tool call of message {index}", OTHER_TEMPLATE)
        if "reasoning_content" in message and message["reasoning_content"] not in written:
            require_earlier_turn(chat, index)
            without_reasoning.add(index)
    return frozenset(without_reasoning), frozenset(without_content)


def require_earlier_turn(messages: Messages, index: int) -> None:
    """Only an earlier turn may lose its reasoning. Without the last one's, the model would learn not to reason."""
    if not any(message["role"] in ("user", "assistant") for message in messages[index + 1 :]):
        raise BadChat("the template does not write the reasoning of the last turn", _NO_REASONING)


def _find_turns(
    text: str,
    messages: Messages,
    turns: Sequence[int],
    variables: Mapping[str, Any],
    finder: TurnFinder,
    dialect: Dialect,
) -> tuple[Method, Spans]:
    """Return the first method whose spans hold all the texts of these turns and no other, and those spans."""
    methods = [Method.MARKS] if dialect.template.has_generation_marks else []
    methods += [Method.PLAIN, Method.CALLS] if any("tool_calls" in messages[it] for it in turns) else [Method.PLAIN]
    answers, fault = [index for index, it in enumerate(messages) if it["role"] == "assistant"], TurnsNotFound()
    for method in methods:
        try:
            spans = finder.find(method, text, messages, turns, variables)
            # Whoever put the marks in may want only a part of each turn trained on.
            if method is not Method.MARKS or answers != list(turns):
                _check_spans(text, spans, turns)
            return method, spans
        except TurnsNotFound as error:
            fault = error
    raise fault


def _check_spans(text: str, spans: Spans, turns: Sequence[int]) -> None:
    for match in _PLACEHOLDER.finditer(text):
        if any(start <= match.start() < end for start, end in spans) != (int(match[1]) in turns):
            raise TurnsNotFound(f"it mixes message {int(match[1])} with another, as a tool's reply with its call")
