"""Finding the assistant's turns in a rendered chat, whatever the template.

The chat is rendered a second time, with a placeholder for each of the assistant's messages. The text between the
placeholders is what the assistant did not write. It must be found again in the real text, in just one way, and the
turns are what lies between. No header is ever searched for in users' text, so a message that quotes one misleads
nothing.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from enum import Enum, auto
from functools import cached_property
from itertools import accumulate, groupby
from typing import Any

from beam_tensor.steps.tokenize.dialect import PLACEHOLDER, Dialect
from beam_tensor.steps.tokenize.messages import function_of
from beam_tensor.steps.tokenize.spans import Spans
from beam_tensor.steps.tokenize.template import GENERATION_EDGE, Message
from beam_tensor.steps.tokenize.turn_style import (
    CallStyle,
    EndTokens,
    TurnsNotFound,
    TurnStyle,
    learn_call_style,
    learn_style,
)

_INDEX_DIGITS = 7


class Method(Enum):
    """The ways to find turns, in the order in which to try them."""

    MARKS = auto()  # the template's own generation blocks
    PLAIN = auto()  # each turn is replaced by plain content
    CALLS = auto()  # a turn keeps its tool calls, with other arguments, since the tools' replies depend on them


class TurnFinder:
    """Takes messages in the template's dialect."""

    def __init__(self, dialect: Dialect, tokens: EndTokens) -> None:
        self._dialect, self._template, self._tokens = dialect, dialect.template, tokens
        self.style: TurnStyle | None = None
        self._no_style = ""
        try:
            self.style = learn_style(dialect, tokens)
        except TurnsNotFound as error:
            self._no_style = str(error)
        # What is appended to a chat that ends with the assistant, if the template would leave that turn open.
        self.ending = ""
        if self.style and self.style.is_open_ended:
            self.ending = self.style.next_header or tokens.eos or ""

    def require_style(self) -> TurnStyle:
        if self.style is None:
            raise TurnsNotFound(self._no_style)
        return self.style

    @cached_property
    def _call_style(self) -> CallStyle:
        return learn_call_style(self._dialect, self._tokens)

    def render(self, messages: Sequence[Message], variables: Mapping[str, Any]) -> str:
        text = self._template.render(messages, **variables)
        if not self.ending or messages[-1]["role"] != "assistant":
            return text
        if "tool_calls" in messages[-1]:
            with suppress(TurnsNotFound):
                return text + (self._call_style.next_header or self.ending)
        return text + self.ending

    def find(
        self, method: Method, text: str, messages: Sequence[Message], turns: Sequence[int], variables: Mapping[str, Any]
    ) -> Spans:
        """Return where some turns lie in `text`, which is what `render` makes of these messages."""
        if not turns:
            return []
        placeholder = PLACEHOLDER
        while placeholder in text:
            placeholder += PLACEHOLDER[::-1]
        if method is Method.MARKS:
            return self._marked(text, messages, turns, placeholder, variables)
        stand_ins, contents = self._stand_ins(messages, turns, placeholder, keeps_calls=method is Method.CALLS)
        return self._match(text, self._around(stand_ins, len(contents), placeholder, variables), contents)

    def _marked(
        self, text: str, messages: Sequence[Message], turns: Sequence[int], edge: str, variables: Mapping[str, Any]
    ) -> Spans:
        pieces = self.render(messages, {**variables, GENERATION_EDGE: edge}).split(edge)
        if "".join(pieces) != text or not len(pieces) % 2:
            raise TurnsNotFound("it changes the text of its generation blocks after writing them")
        edges = list(accumulate(map(len, pieces)))
        spans = [
            (start, end + len(self._closing_after(block, following)))
            for start, end, block, following in zip(edges[::2], edges[1::2], pieces[1::2], pieces[2::2], strict=False)
        ]
        answers = [index for index, message in enumerate(messages) if message["role"] == "assistant"]
        if spans and answers == list(turns):
            return spans
        # The marks do not tell which blocks make up a turn, unless each turn has one.
        if len(spans) != len(answers) or not {*turns} <= {*answers}:
            raise TurnsNotFound("its generation blocks are not one for each turn")
        return [span for span, answer in zip(spans, answers, strict=True) if answer in turns]

    def _closing_after(self, block: str, following: str) -> str:
        """Return the end of a turn, if its generation block stops short of it."""
        if not block or self.style is None:
            return ""
        ends = [closing.strip() for closing in (self.style.closing, self.style.last_closing) if closing.strip()]
        return "" if block.rstrip().endswith(tuple(ends)) else self._closing(following, is_last=True)

    def _closing(self, following: str, is_last: bool) -> str:
        """Return the end of a turn, from the start of the text that follows its content."""
        style = self.require_style()
        if style.is_open_ended and (token := self._tokens.leading(following)):
            return token
        return _first(following.startswith, [style.last_closing, style.closing] if is_last else [style.closing])

    def _stand_ins(
        self, messages: Sequence[Message], turns: Sequence[int], placeholder: str, keeps_calls: bool
    ) -> tuple[list[Message], list[str | None]]:
        """Return the chat with numbered placeholders, and the content that each stands for, or None for tool calls."""
        stand_ins, contents = list(messages), list[str | None]()

        def standing_for(content: str | None) -> str:
            contents.append(content)
            return placeholder + str(len(contents) - 1).zfill(_INDEX_DIGITS)

        for turn in turns:
            message = messages[turn]
            content: Any = message["content"] or ""
            text = content[0]["text"] if self._dialect.in_parts and content else str(content)
            stand_in = {key: message[key] for key in ("role", "name", "tool_call_id") if key in message}
            if keeps_calls and "tool_calls" in message:
                argument = standing_for(None)
                stand_in["tool_calls"] = [_with_argument(call, argument) for call in message["tool_calls"]]
                is_answered = turn + 1 < len(messages) and messages[turn + 1]["role"] == "tool"
                is_apart = text.strip() and is_answered and self._call_style.content_follows_replies
                stand_in["content"] = standing_for(text) if is_apart else ""
            else:
                stand_in["content"] = standing_for(text)
            stand_ins[turn] = self._dialect.message(stand_in)
        return stand_ins, contents

    def _around(self, chat: Sequence[Message], count: int, placeholder: str, variables: Mapping[str, Any]) -> list[str]:
        """Return the text before, between and after the placeholders. A turn's calls all have the same one."""
        try:
            first, *rest = self.render(chat, variables).split(placeholder)
        except Exception as error:  # a template's expressions can raise anything
            raise TurnsNotFound(f"it fails when the assistant says something else ({error})") from None
        rest = [list(same)[-1] for _, same in groupby(rest, key=lambda piece: piece[:_INDEX_DIGITS])]
        if [piece[:_INDEX_DIGITS] for piece in rest] != [str(index).zfill(_INDEX_DIGITS) for index in range(count)]:
            raise TurnsNotFound("it does not write each of the assistant's messages once and in order")
        return [first, *(piece[_INDEX_DIGITS:] for piece in rest)]

    def _match(self, text: str, pieces: list[str], contents: list[str | None]) -> Spans:
        """Give the turns their openings and closings, and find the rest of the pieces in the text."""
        style, closings = self.require_style(), []
        for index, content in enumerate(contents):
            following = pieces[index + 1]
            if content is None:
                pieces[index], closing = self._before_calls(pieces[index]), self._end_of_calls(following)
            else:
                closing = self._closing(following, is_last=index == len(contents) - 1)
            pieces[index + 1] = following[len(closing) :]
            closings.append(closing)
        for known in style.openings:
            openings = [_first(piece.endswith, known) for piece in pieces[:-1]]
            fixed = list(map(str.removesuffix, pieces, [*openings, ""]))
            expected = [
                (opening + (content or "") + closing, opening + (content or "").strip() + closing)
                for opening, content, closing in zip(openings, contents, closings, strict=True)
            ]
            if (spans := _between(text, fixed, expected)) is not None:
                return spans
        raise TurnsNotFound("the text around them depends on what the assistant says")

    def _before_calls(self, piece: str) -> str:
        """Cut off the start of a call, which is all the template's own text but for the tool's name."""
        for opening in self._call_style.openings:
            if opening in piece:
                return piece.rpartition(opening)[0]
        raise TurnsNotFound("nothing marks the start of a tool call")

    def _end_of_calls(self, following: str) -> str:
        end = self._call_style.end
        if not end or end not in following:
            raise TurnsNotFound("no token ends a tool call")
        return following[: following.index(end) + len(end)]


def _with_argument(call: Any, argument: str) -> Any:
    if (function := function_of(call)) is None:
        return call
    changed = {**function, "arguments": {"a": argument}}
    return changed if function is call else {**call, "function": changed}


def _between(text: str, fixed: list[str], expected: list[tuple[str, str]]) -> Spans | None:
    """Return the gaps between the fixed texts, or None if `text` is not made of those and gaps.

    A gap that holds neither of its expected texts, such as a tool call, is searched for from both ends.
    """
    if not text.startswith(fixed[0]) or not text.endswith(fixed[-1]):
        return None
    spans, start, stop, is_searched = [], len(fixed[0]), len(text) - len(fixed[-1]), []
    for following, (exact, trimmed) in zip(fixed[1:-1], expected, strict=False):
        said = exact if text.startswith(exact + following, start) else trimmed
        is_searched.append(not text.startswith(said + following, start))
        if (end := text.find(following, start) if is_searched[-1] else start + len(said)) < 0:
            return None
        spans.append((start, end))
        start = end + len(following)
    if start > stop:
        return None
    spans.append((start, stop))
    for turn in reversed(range(len(is_searched))) if any(is_searched) else ():
        stop = text.rfind(fixed[turn + 1], 0, stop) if is_searched[turn] else spans[turn][1]
        if stop != spans[turn][1]:
            raise TurnsNotFound("one of them could end in two places")
    return spans


def _first(fits: Callable[[str], bool], texts: Sequence[str]) -> str:
    return next(filter(fits, texts), "")
