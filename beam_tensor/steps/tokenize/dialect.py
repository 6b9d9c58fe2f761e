"""Giving a chat to a template in the form that it takes, which is found by trying it on made-up chats.

Templates differ in whether content is text or a list of parts, whether a call's arguments are an object or JSON text,
and so on. Given the wrong form, most write nothing or write Python's spelling of it, without an error.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

from beam_tensor.steps.tokenize.messages import REASONING_KEYS, BadChat, Messages, function_of
from beam_tensor.steps.tokenize.template import Message, Template
from beam_tensor.steps.tokenize.values import json_text, parsed, shown

# Digits pass unchanged through filters that trim, escape or change case.
PLACEHOLDER = "7305186492057318"
NAME = "f8137502946815037"
# Mistral's templates take only ids of nine characters.
CALL_ID = "123456789"


class _CallForm(NamedTuple):
    nested: bool  # whether the name and the arguments lie under `function`
    as_text: bool  # whether the arguments are JSON text
    no_content: str | None  # the content of a message that only calls tools


def sample_tool(name: str = NAME) -> dict[str, Any]:
    parameters = {"type": "object", "properties": {"a": {"type": "string", "description": "A"}}, "required": ["a"]}
    return {"type": "function", "function": {"name": name, "description": "F", "parameters": parameters}}


def sample_call(argument: str = PLACEHOLDER, name: str = NAME) -> dict[str, Any]:
    return {"id": CALL_ID, "type": "function", "function": {"name": name, "arguments": {"a": argument}}}


def sample_reply(content: Any) -> dict[str, Any]:
    return {"role": "tool", "content": content, "name": NAME, "tool_call_id": CALL_ID}


class Dialect:
    def __init__(self, template: Template) -> None:
        self.template = template
        self.in_parts = False
        if not self._writes([{"role": "user", "content": PLACEHOLDER}]):
            self.in_parts = self._writes([{"role": "user", "content": _as_parts(PLACEHOLDER)}])

    def messages(self, messages: Messages) -> Messages:
        if self.in_parts:
            return list(map(self.message, messages))
        return [it if len(it) == 2 and type(it["content"]) is str else self.message(it) for it in messages]

    def message(self, given: Message) -> dict[str, Any]:
        message, content = dict(given), given["content"]
        if isinstance(content, str) or not self._takes_object_replies:
            text = content if isinstance(content, str) else json_text(content)
            message["content"] = _as_parts(text) if self.in_parts else text
        if "reasoning_content" in message:
            message |= dict.fromkeys(REASONING_KEYS, message["reasoning_content"])
        if "tool_calls" in message:
            message["tool_calls"] = list(map(self._call, message["tool_calls"]))
            if content == "" and self._call_forms and self._call_forms[0].no_content is None:
                message["content"] = None
        return message

    def tools(self, tools: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
        return list(map(self._tool, tools))

    def probe(self, messages: Sequence[Message], **variables: Any) -> str:
        """Render a made-up chat. A template that is only for chats with tools fails without any."""
        try:
            return self.template.render(messages, **variables)
        except Exception:  # a template's expressions can raise anything
            return self.template.render(messages, **{"tools": [sample_tool("f")], **variables})

    def _call(self, call: Any) -> Any:
        function = function_of(call)
        if function is None or not (forms := self._call_forms):
            return call
        nested = _choose(function is not call, [form.nested for form in forms])
        kinds = [form.as_text for form in forms if form.nested == nested]
        function = dict(function)
        # Llama's own data calls the arguments `parameters`.
        arguments = (function.get("arguments") if "arguments" in function else function.pop("parameters", None)) or {}
        if not _choose(isinstance(arguments, str) and self._writes_text_alike, kinds):
            arguments = _as_object(arguments)
        elif not isinstance(arguments, str):
            arguments = json_text(arguments)
        return _with_function(call, {**function, "arguments": arguments}, nested)

    def _tool(self, tool: dict[str, Any]) -> dict[str, Any]:
        if (function := function_of(tool)) is None:
            return tool
        nested = _choose(function is not tool, self._tool_nestings)
        if isinstance(function.get("parameters"), str):
            function = {**function, "parameters": _as_object(function["parameters"] or {})}
        return _with_function(tool, function, nested)

    @cached_property
    def _call_forms(self) -> list[_CallForm]:
        """The forms in which the template writes a call, the most usual first. All have the same `no_content`."""
        forms = [_CallForm(*choices) for choices in product((True, False), (False, True), ("", None))]
        forms = [form for form in forms if self._writes(self._calling(form))]
        return [form for form in forms if form.no_content == forms[0].no_content]

    @cached_property
    def _writes_text_alike(self) -> bool:
        """Whether arguments that are JSON text come out as the template would write them itself."""
        first = self._call_forms[0]
        forms = [first._replace(as_text=as_text) for as_text in (False, True)]
        return (
            all(form in self._call_forms for form in forms) and len({self.probe(self._calling(f)) for f in forms}) < 2
        )

    @cached_property
    def _takes_object_replies(self) -> bool:
        call = self._calling(self._call_forms[0], "A") if self._call_forms else []
        replies = ({"a": PLACEHOLDER}, [{"a": PLACEHOLDER}])
        return bool(call) and all(self._writes([*call, sample_reply(reply)]) for reply in replies)

    @cached_property
    def _tool_nestings(self) -> list[bool]:
        chat, tool = [self.message({"role": "user", "content": "Q"})], sample_tool(PLACEHOLDER)
        return [nested for nested in (True, False) if self._writes(chat, tools=[tool if nested else tool["function"]])]

    def _calling(self, form: _CallForm, argument: str = PLACEHOLDER) -> Messages:
        arguments = {"a": argument}
        function = {"name": NAME, "arguments": json_text(arguments) if form.as_text else arguments}
        call = _with_function(sample_call(), function, form.nested)
        content = _as_parts("") if self.in_parts and form.no_content == "" else form.no_content
        question = self.message({"role": "user", "content": "Q"})
        return [question, {"role": "assistant", "content": content, "tool_calls": [call]}]

    def _writes(self, messages: Sequence[Message], **variables: Any) -> bool:
        """Whether the placeholder is written, and neither in Python's spelling of an object nor encoded twice."""
        try:
            text = self.probe(messages, **variables)
        except Exception:  # a template's expressions can raise anything
            return False
        return PLACEHOLDER in text and f"': '{PLACEHOLDER}" not in text and f'\\"{PLACEHOLDER}' not in text


def _choose(given: bool, possible: Sequence[bool]) -> bool:
    """Keep the form that the data has, unless the template takes only the other."""
    return given if given in possible or not possible else not given


def _as_parts(text: str) -> list[dict[str, str]]:
    return [{"type": "text", "text": text}]


def _as_object(value: Any) -> Any:
    try:
        result = parsed(value)
    except ValueError as error:
        raise BadChat(f"a tool or its call {error}") from None
    if not isinstance(result, dict):
        raise BadChat(f"a tool or its call has the arguments {shown(value)}, which are no JSON object")
    return result


def _with_function(entry: dict[str, Any], function: dict[str, Any], nested: bool) -> dict[str, Any]:
    """Return a tool or a call with this name and these arguments, under `function` or at its top."""
    if "function" in entry:
        outer = {key: value for key, value in entry.items() if key not in ("type", "function")}
        return {**entry, "function": function} if nested else {**outer, **function}
    if not nested:
        return function
    inner = {key: value for key, value in function.items() if key not in ("id", "type")}
    return {**({"id": entry["id"]} if "id" in entry else {}), "type": "function", "function": inner}
