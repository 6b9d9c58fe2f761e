"""Checking that a chat's own texts are in what its template wrote.

The layout shows that the template has a place for each text. This finds what it drops because of what a text says.
"""

import json
import re
from functools import cached_property

from beam_tensor.steps.tokenize.layout import OTHER_TEMPLATE, Layout, require_earlier_turn
from beam_tensor.steps.tokenize.messages import BadChat, Chat, function_of
from beam_tensor.steps.tokenize.special import Spellings
from beam_tensor.steps.tokenize.values import shown, strings_in

_NOT_LETTERS = re.compile(r"\W+")


def check_texts(chat: Chat, text: str, layout: Layout, keywords: Spellings) -> bool:
    """Raise BadChat if some text is lost, and return whether reasoning was left out of an earlier turn."""
    written, lacks_reasoning = _Written(text), bool(layout.without_reasoning or layout.without_content)
    for index, message in enumerate(chat.messages):
        contents = [] if index in layout.without_content else _values_in(message["content"])
        for content in contents:
            if content.strip() not in text:
                *earlier, last = keywords.split(content)[::2]
                # A template cuts off the reasoning that is written in an answer at a keyword such as `</think>`.
                if message["role"] == "assistant" and not all(map(written.has, earlier)):
                    require_earlier_turn(chat.messages, index)
                    earlier, lacks_reasoning = [], True
                written.require([*earlier, last], f"message {index}")
        if "reasoning_content" in message and index not in layout.without_reasoning:
            written.require(keywords.split(message["reasoning_content"])[::2], f"the reasoning of message {index}")
        for function in filter(None, map(function_of, message.get("tool_calls", ()))):
            arguments = function.get("arguments")
            texts = _values_in(arguments) if isinstance(arguments, dict) else []
            written.require([function["name"], *texts], f"a tool call of message {index}")
    written.require([function["name"] for function in map(function_of, chat.tools or ()) if function], "the tools")
    return lacks_reasoning


def _values_in(value: object) -> list[str]:
    return [value] if isinstance(value, str) else list(strings_in(value))


class _Written:
    def __init__(self, text: str) -> None:
        self._text = text

    def require(self, parts: list[str], where: str) -> None:
        for part in parts:
            if not self.has(part):
                raise BadChat(f"the template does not write {shown(part)} of {where}", OTHER_TEMPLATE)

    def has(self, part: str) -> bool:
        """A template may trim a text, quote it as JSON or Python do, or change its case and its blanks."""
        if (part := part.strip()) in self._text or (quoted := json.dumps(part, ensure_ascii=False)[1:-1]) in self._text:
            return True
        return any(_letters(form) in self._letters for form in (part, quoted, json.dumps(part), repr(part)))

    @cached_property
    def _letters(self) -> str:
        return _letters(self._text)


def _letters(text: str) -> str:
    return _NOT_LETTERS.sub("", text).casefold()
