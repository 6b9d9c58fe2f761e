"""Learning, from made-up chats, what a template writes around an assistant's content and around its tool calls."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from beam_tensor.steps.tokenize.dialect import NAME, PLACEHOLDER, Dialect, sample_call, sample_reply
from beam_tensor.steps.tokenize.spans import common_prefix
from beam_tensor.steps.tokenize.special import Spellings

_USER, _ASSISTANT = ({"role": role, "content": PLACEHOLDER} for role in ("user", "assistant"))
_REMARK = "4061928375"
_CALL: dict[str, Any] = {"role": "assistant", "content": "", "tool_calls": [sample_call()]}


class TurnsNotFound(Exception):
    """Says what the template does that hides the turns."""


class TurnStyle(NamedTuple):
    # What comes before the content and is the assistant's, such as an empty block of reasoning. There are three
    # guesses, each with its longest texts first: what follows the generation prompt, what follows the point where the
    # headers of a prompt and of past turns part, and what follows the point where reasoning would start.
    openings: list[list[str]]
    # What follows the content, up to and with the end token.
    closing: str
    last_closing: str
    # The added tokens that the template writes between two contents.
    separators: frozenset[str]
    # The first token of a user's header. It ends a turn that has no end token, as under GLM's template.
    next_header: str

    @property
    def is_open_ended(self) -> bool:
        return not self.last_closing.strip()


class CallStyle(NamedTuple):
    # What lies between the generation prompt and the tool's name.
    openings: list[str]
    # The last token of a turn that calls tools, and the token that follows it when the tool replies.
    end: str
    next_header: str
    # Whether the content of such a turn is written after the tools' replies, as Gemma 4's template does.
    content_follows_replies: bool


class EndTokens(NamedTuple):
    added: Spellings
    eos: str | None

    def through_end(self, parts: Sequence[str]) -> str:
        """Join plain texts and tokens up to the tokenizer's end token, or else up to the last added token."""
        return "".join(parts[: parts.index(self.eos) + 1 if self.eos in parts else len(parts) // 2 * 2])

    def leading(self, text: str) -> str:
        """Return the added token that starts a text, with any blanks before it."""
        blanks, *rest = self.added.split(text)
        return blanks + rest[0] if rest and not blanks.strip() else ""

    def shared_start(self, one: str, other: str) -> str:
        """Return the common prefix of two texts, without a part of a token."""
        first, second = self.added.split(one), self.added.split(other)
        count = len(common_prefix(first, second))
        is_in_text = count % 2 == 0 and count < len(first)
        return "".join(first[:count]) + (common_prefix(first[count], second[count]) if is_in_text else "")


def learn_style(dialect: Dialect, tokens: EndTokens) -> TurnStyle:
    chat = [_USER, _ASSISTANT] * 2
    try:
        _, header, after, last_header, last_after = _pieces(dialect, chat, 4)
        unprompted, prompt = (_pieces(dialect, chat[:3], 3, add_generation_prompt=on)[-1] for on in (False, True))
    except TurnsNotFound as error:
        raise TurnsNotFound(f"it does not write a plain chat of four messages ({error})") from None
    headers, shared = [header, last_header], common_prefix(prompt, common_prefix(header, last_header))
    openings = [each[len(prompt) :] for each in headers if prompt != unprompted and each.startswith(prompt)]
    wide_openings = [each[len(shared) :] for each in headers if prompt != unprompted]
    closings = _closings(tokens, header, after, last_after)
    separators = frozenset(token for text in (*headers, after, last_after) for token in tokens.added.split(text)[1::2])
    guesses = [openings, wide_openings, _in_place_of_reasoning(dialect, tokens, headers)]
    return TurnStyle(list(map(_longest_first, guesses)), *closings, separators, tokens.leading(after))


def _in_place_of_reasoning(dialect: Dialect, tokens: EndTokens, headers: list[str]) -> list[str]:
    try:
        before_reasoning = _pieces(dialect, [_USER, {**_ASSISTANT, "reasoning_content": PLACEHOLDER}], 3)[1]
    except TurnsNotFound:
        return []
    return [header[len(tokens.shared_start(header, before_reasoning)) :] for header in headers]


def learn_call_style(dialect: Dialect, tokens: EndTokens) -> CallStyle:
    answered: list[Any] = [_USER, _CALL, sample_reply(PLACEHOLDER), _ASSISTANT]
    prompt = _pieces(dialect, [_USER], 1, add_generation_prompt=True)[-1]
    _, last_header, last_after = _pieces(dialect, answered[:2], 2)
    _, header, after, *_ = _pieces(dialect, [*answered, _USER, _ASSISTANT], 6)
    openings = [each.partition(NAME)[0][len(tokens.shared_start(each, prompt)) :] for each in (header, last_header)]
    closing = tokens.shared_start(after, last_after)
    end = tokens.added.split(tokens.through_end(tokens.added.split(closing)))[-2:-1]
    try:
        text = dialect.probe(dialect.messages([_USER, {**_CALL, "content": _REMARK}, sample_reply(PLACEHOLDER)]))
    except Exception:  # a template's expressions can raise anything
        text = ""
    content_is_last = text.find(_REMARK) > text.rfind(PLACEHOLDER)
    return CallStyle(_longest_first(openings), "".join(end), tokens.leading(after[len(closing) :]), content_is_last)


def _pieces(dialect: Dialect, chat: list[Any], placeholders: int, **variables: Any) -> list[str]:
    """Return the text before, between and after the placeholders of a made-up chat."""
    try:
        pieces = dialect.probe(dialect.messages(chat), **variables).split(PLACEHOLDER)
    except Exception as error:  # a template's expressions can raise anything
        raise TurnsNotFound(str(error)) from None
    if len(pieces) != placeholders + 1:
        raise TurnsNotFound("some messages are left out, changed or repeated")
    return pieces


def _closings(tokens: EndTokens, after_user: str, after: str, last_after: str) -> tuple[str, str]:
    """Tell a turn's end from the next one's header: the end is also there when no turn follows."""
    split = tokens.added.split
    shared = common_prefix(split(after), split(last_after))
    # Some templates end every chat with a generation prompt, which starts as the next header does.
    always_prompts = last_after == after_user and not after.startswith(last_after)
    if closing := tokens.through_end(shared[:2] if always_prompts else shared):
        return closing, closing
    plain = common_prefix(after, split(last_after)[0])
    closing, last_closing = plain.rstrip() or plain, tokens.through_end(split(last_after))
    if last_closing and not closing:  # the last turn has an end token of its own, and the others end as a user's do
        closing = tokens.through_end(common_prefix(split(after), split(after_user))[:2])
    return closing, last_closing or closing


def _longest_first(texts: Collection[str]) -> list[str]:
    return sorted(filter(str.strip, texts), key=len, reverse=True)
