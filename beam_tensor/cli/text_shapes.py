"""Telling the part that each column plays in a data set of chats or text, by the shapes that people publish."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from beam_tensor.steps.tokenize.messages import ROLES, as_objects, is_message, read_chat
from beam_tensor.steps.tokenize.values import holds_objects, row_values

PAIR = ("chosen", "rejected")  # the answers of a preference pair
# The names that each part goes by, the most telling first.
_CHATS = ("messages", "conversations", "conversation", "chat", "dialogue")
_PROMPTS = ("prompt", "instruction", "question", "query", "problem", "input", "inputs")
_ANSWERS = ("completion", "response", "output", "solution", "answer", "targets", "target", "chosen")
_CONTEXTS = ("input", "context", "passage")
_SYSTEMS = ("system", "system_prompt", "system_message")
_TOOLS = ("tools", "functions")
_SENTENCE_PAIRS = (
    *(("sentence1", "sentence2"), ("premise", "hypothesis"), ("question1", "question2")),
    *(("question", "sentence"), ("text1", "text2"), ("question", "passage")),
)
# A job for a prompt and an answer would be wrong without these, and there is no one way to use them.
_UNPLACED = ("history", "choices", "options", "reasoning", "rationale", "label")
_USUAL_ROLES = ("system", "user", "assistant", "tool")
_OTHER_ROLES = {"observation": "tool", "function": "tool", "function_response": "tool", "developer": "system"}
_OTHER_ROLES |= dict.fromkeys(("model", "bot", "chatgpt"), "assistant") | {role: role for role in _USUAL_ROLES} | ROLES
_LEAST_TEXT_BYTES = 40


class Recognised(NamedTuple):
    kind: Literal["chats", "events", "table", "text"]
    columns: dict[str, str]  # by the part that they play
    roles: Mapping[str, str] = {}  # those of the chats that need mapping
    calls_tools: bool = False
    # Why no job can be suggested, if none can.
    doubt: str | None = None
    features: Mapping[str, list[str]] = {}  # those of a table, by their kind


def is_text(type: pa.DataType) -> bool:
    return bool(pa.types.is_string(type) or pa.types.is_large_string(type))


def recognise_chats(sample: pa.Table) -> Recognised | None:
    """Recognise rows in which some column holds messages."""
    chats = {name: _messages(sample[name]) for name in sample.column_names if _holds_messages(sample[name])}
    if not chats:
        return None
    usable = [*chats, *_text_columns(sample)]
    answered = [name for name in chats if name not in _PROMPTS]
    if set(PAIR) <= set(usable):
        columns = {side: side for side in PAIR}
    elif name := _named(_CHATS, chats) or _named(_ANSWERS, chats) or _only(answered) or _named(_ANSWERS, usable):
        columns = {"messages": name}
    else:
        unclear = "it is not clear which column holds the answers to train on"
        return Recognised("chats", {name: name for name in chats}, doubt=unclear)

    answers = chats.get(next(iter(columns.values())), [])
    has_questions = any(_usual_role(message) == "user" for message in answers)
    others = [name for name in usable if name not in columns.values()]
    # A prompt beside whole chats repeats their start, except where a pair's chats go on from it.
    if not has_questions or ("rejected" in columns and "prompt" in chats):
        prompt = _named(_PROMPTS, others) or _named(_CHATS, others)
        columns = ({"prompt": prompt} if prompt else {}) | columns
    columns |= _further_parts(sample, columns, has_text_prompt=columns.get("prompt") in usable[len(chats) :])

    messages = [message for name in columns.values() for message in chats.get(name, [])]
    stored = sorted({message["role"] for message in messages} - {*_USUAL_ROLES})
    roles = {role: _OTHER_ROLES[role.lower()] for role in stored if role.lower() in _OTHER_ROLES}
    calls_tools = "tools" in columns or any("tool_calls" in message for message in messages)
    doubt = None
    if unknown := [role for role in stored if role not in roles]:
        doubt = f"it is not clear who speaks as {unknown[0]!r}. Say so in the `roles` of tokenize_chat"
    elif answers and not any(_usual_role(message) == "assistant" for message in answers):
        doubt = "the chats have no answers to train on"
    elif not has_questions and "prompt" not in columns:
        doubt = "it is not clear which column holds the prompts that these answer"
    elif "system" in columns and columns.get("prompt") in chats:
        doubt = f"it is not clear whether {columns['system']!r} is already in the prompts"
    elif "prompt" in columns:
        doubt = _unplaced(sample, columns)
    return Recognised("chats", columns, roles, calls_tools, doubt)


def recognise_text(sample: pa.Table) -> Recognised | None:
    """Recognise rows of plain text. Questions with answers are chats, unless each answer goes on from its text."""
    texts, label = _text_columns(sample), {"label": "label"} if "label" in sample.column_names else {}
    prompt = _named(_PROMPTS, texts)
    answers = {side: side for side in PAIR} if set(PAIR) <= set(texts) else {}
    if answers and not prompt:
        return Recognised("text", answers)
    if prompt and (answer := "chosen" if answers else _named(_ANSWERS, texts)):
        columns = {"prompt": prompt} | (answers or {"text": answer})
        further = _further_parts(sample, columns, has_text_prompt=True)
        if not further and _goes_on(sample[prompt], sample[answer]):
            return Recognised("text", columns, doubt=_unplaced(sample, columns))
        columns = {"prompt": prompt} | (answers or {"messages": answer}) | further
        return Recognised("chats", columns, calls_tools="tools" in columns, doubt=_unplaced(sample, columns))
    for first, second in _SENTENCE_PAIRS:
        if first in texts and second in texts and label:
            return Recognised("text", {"text": first, "pair": second} | label)
    prose = ["text"] if "text" in texts else [name for name in texts if _is_prose(sample[name])]
    if len(prose) > 1:
        return Recognised("text", {name: name for name in prose}, doubt="it is not clear how these texts go together")
    return Recognised("text", {"text": prose[0]} | label) if prose else None


def _named(names: Iterable[str], present: Collection[str]) -> str | None:
    in_lower_case = {name.lower(): name for name in present}
    return next((in_lower_case[name] for name in names if name in in_lower_case), None)


def _only(names: list[str]) -> str | None:
    return names[0] if len(names) == 1 else None


def _text_columns(sample: pa.Table) -> list[str]:
    return [field.name for field in sample.schema if is_text(field.type) and not _holds_messages(sample[field.name])]


def _further_parts(sample: pa.Table, columns: Mapping[str, str], has_text_prompt: bool) -> dict[str, str]:
    texts = [name for name in _text_columns(sample) if name not in columns.values()]
    parts = {
        "system": _named(_SYSTEMS, texts),
        "context": _named(_CONTEXTS, texts) if has_text_prompt else None,
        "tools": _named(_TOOLS, sample.column_names),
    }
    return {part: name for part, name in parts.items() if name}


def _unplaced(sample: pa.Table, columns: Mapping[str, str]) -> str | None:
    name = _named(_UNPLACED, [name for name in sample.column_names if name not in columns.values()])
    return name and f"it is not clear what part {name!r} plays beside the prompt and its answer"


def _holds_messages(column: pa.ChunkedArray) -> bool:
    for value in row_values(column.drop_null()[:10]) if holds_objects(column.type) else ():
        with suppress(ValueError):
            if (objects := as_objects(value)) and all(map(is_message, objects)):
                return True
    return False


def _messages(column: pa.ChunkedArray) -> list[dict[str, Any]]:
    """Return the messages of all rows. The job will name a row that is bad."""
    messages = []
    for value in row_values(column):
        with suppress(ValueError):
            messages += read_chat(value, ROLES).messages
    return messages


def _usual_role(message: Mapping[str, Any]) -> str | None:
    return _OTHER_ROLES.get(message["role"].lower())


def _goes_on(prompts: pa.ChunkedArray, answers: pa.ChunkedArray) -> bool:
    """Whether nearly all rows have a blank where the two meet, so that they make one text as they are."""
    is_apart = pc.or_(pc.match_substring_regex(prompts, r"\s$"), pc.match_substring_regex(answers, r"^\s"))
    return bool((pc.mean(is_apart).as_py() or 0) > 0.9)


def _is_prose(column: pa.ChunkedArray) -> bool:
    """It is long, and unlike a URL or a hash it has spaces, or is in a script that needs none."""
    is_long = (pc.mean(pc.binary_length(column)).as_py() or 0) >= _LEAST_TEXT_BYTES
    return bool(is_long and pc.mean(pc.match_substring_regex(column, r"[^!-~]")).as_py() > 0.5)
