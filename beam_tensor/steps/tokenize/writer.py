"""Writing a chat in a template, so that all of it is there, and telling which parts of the text are trained on."""

import re
from collections.abc import Collection
from functools import lru_cache, partial
from typing import Any, NamedTuple

from beam_tensor.steps.tokenize import special
from beam_tensor.steps.tokenize.completeness import check_texts
from beam_tensor.steps.tokenize.dialect import Dialect
from beam_tensor.steps.tokenize.layout import learn_layout, shape_of
from beam_tensor.steps.tokenize.messages import BadChat, Chat, Messages
from beam_tensor.steps.tokenize.spans import Spans
from beam_tensor.steps.tokenize.special import Disguises, Spellings
from beam_tensor.steps.tokenize.template import Template
from beam_tensor.steps.tokenize.turn_style import EndTokens
from beam_tensor.steps.tokenize.turns import TurnFinder
from beam_tensor.steps.tokenize.values import strings_in, with_strings

# Data for reasoning models writes out tokens such as `<think>`, and they start no turn.
_REASONING_TOKEN = re.compile("think|thought|reason", re.IGNORECASE)
_LAYOUTS_KEPT = 512


class Written(NamedTuple):
    text: str
    spans: Spans
    lacks_reasoning: bool = False
    # Whether the special tokens that the chat's own texts spell are in disguise.
    is_disguised: bool = False


class ChatWriter:
    def __init__(
        self, template: Template, tokens: EndTokens, special_tokens: Collection[str], loss: str, split: bool | None
    ) -> None:
        self.template, self._loss, self._split = template, loss, split
        self._dialect, self._keywords = Dialect(template), Spellings(template.keywords)
        self.finder = TurnFinder(self._dialect, tokens)
        self._layout = lru_cache(_LAYOUTS_KEPT)(partial(learn_layout, dialect=self._dialect, finder=self.finder))
        style = self.finder.style
        # Some tokenizers, such as DeepSeek's, do not call the tokens that start a turn special.
        separators = [token for token in style.separators if not _REASONING_TOKEN.search(token)] if style else []
        self.disguises = Disguises({*special_tokens, *separators})
        ends = [tokens.eos or "", *([style.closing.strip(), style.last_closing.strip()] if style else [])]
        self._end_tokens = tuple(end for end in ends if end in self.disguises.originals)

    def write(self, chat: Chat) -> Written:
        messages, variables = self._in_dialect(chat)
        spelt = None if self._split is False else self._special_token_in(messages, variables)
        if spelt and not self._split:
            chat = chat._replace(messages=list(map(self._without_end_token, chat.messages)))
            messages, variables = self._in_dialect(chat)
            if spelt := self._special_token_in(messages, variables):
                raise BadChat(f"the chat spells the special token {spelt}", special.MEND)
        elif spelt:
            messages, variables = with_strings([messages, variables], self._disguised)
        text = self.finder.render(messages, variables)
        text.encode()  # JSON can spell half of a surrogate pair

        turns = self._turns(chat)
        layout, lacks_reasoning = self._layout(shape_of(chat, turns, self.template.source)), False
        if (spans := layout.spans_in(text, chat.messages)) is None:
            lacks_reasoning = check_texts(chat, self.disguises.reveal(text) if spelt else text, layout, self._keywords)
            spans = self.finder.find(layout.method, text, messages, turns, variables)
        if self._loss == "all":
            spans = _all_but_context(chat, spans, len(text))
        return Written(text, spans, lacks_reasoning, bool(spelt))

    def _in_dialect(self, chat: Chat) -> tuple[Messages, dict[str, Any]]:
        # Some templates announce tools even for an empty list.
        return self._dialect.messages(chat.messages), {"tools": self._dialect.tools(chat.tools)} if chat.tools else {}

    def _turns(self, chat: Chat) -> list[int]:
        """Return the messages to find: those to train on or, if that is all, the first of them and those left out."""
        messages, start = chat.messages, chat.prompt_length
        if self._loss == "all":
            muted = {index for index in chat.muted if index >= start}
            return sorted({start, *muted} if 0 < start < len(messages) else muted)
        answers = [index for index in range(start, len(messages)) if messages[index]["role"] == "assistant"]
        if not answers:
            roles = sorted({message["role"] for message in messages[start:]})
            mend = "Map the model's role to assistant with `roles`, set `loss` to all, or filter out that row."
            raise BadChat(f"the chat has no turn with the role 'assistant' to train on, only {roles}", mend)
        if len(answers) == len(messages):
            mend = "Name the column that it answers as `prompt_column`, or set `loss` to all."
            raise BadChat("the chat has only the assistant's answer", mend)
        answers = answers[-1:] if self._loss == "last" else answers
        return [index for index in answers if index not in chat.muted] if chat.muted else answers

    def _special_token_in(self, messages: Messages, variables: dict[str, Any]) -> str | None:
        texts = list(strings_in(variables)) if variables else []
        for message in messages:
            if len(message) == 2 and type(message["content"]) is str:
                texts += message.values()
            else:
                texts += strings_in(message)
        return self.disguises.first_in("\0".join(texts))

    def _disguised(self, text: str) -> str:
        if self.disguises.reveal(text) != text:
            raise BadChat("the chat holds text that cannot be told from a special token")
        return self.disguises.swap(text)

    def _without_end_token(self, message: dict[str, Any]) -> dict[str, Any]:
        """An answer may be stored with its end token, which the template would write a second time."""
        for end in self._end_tokens if message["role"] == "assistant" else ():
            if (content := message["content"].rstrip()).endswith(end):
                return {**message, "content": content.removesuffix(end)}
        return message


def _all_but_context(chat: Chat, found: Spans, length: int) -> Spans:
    """Return all of the text but the prompt and the muted turns. `found` has the spans of `ChatWriter._turns`."""
    if chat.prompt_length == len(chat.messages):
        return []
    start = found[0][0] if chat.prompt_length else 0
    muted = found[1:] if chat.prompt_length and chat.prompt_length not in chat.muted else found
    edges = [start, *(edge for span in muted for edge in span), length]
    return list(zip(edges[::2], edges[1::2], strict=True))
