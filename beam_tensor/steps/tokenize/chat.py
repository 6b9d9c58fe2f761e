"""Chats to token ids, with labels on what the assistant says."""

import datetime
import json
import logging
import os
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from beam_tensor.arguments import check_choice, check_name
from beam_tensor.errors import RowError, TensorError
from beam_tensor.steps.bad_rows import BadRows
from beam_tensor.steps.tokenize.messages import KNOWN_ROLES, ROLES, BadChat, Chat, as_objects, is_plain_text, read_chat
from beam_tensor.steps.tokenize.spans import tokens_in_spans
from beam_tensor.steps.tokenize.special import Disguises, Spellings
from beam_tensor.steps.tokenize.tokenizing import Encoded, Tokenizing
from beam_tensor.steps.tokenize.values import holds_objects, parsed, row_values

if TYPE_CHECKING:
    from beam_tensor.steps.tokenize.writer import ChatWriter, Written

_LOGGER = logging.getLogger("beam_tensor")
_MARK_TURNS = "Pass a `template` with {% generation %} marks around them, or set `loss` to all."


class TokenizeChatStep(Tokenizing):
    name = "TokenizeChat"

    def __init__(
        self,
        column: str,
        tokenizer: str | os.PathLike[str],
        loss: str = "assistant",
        template: str | None = None,
        template_args: Mapping[str, Any] | None = None,
        tools_column: str | None = None,
        date: str | datetime.date | None = None,
        into: str = "input_ids",
        labels_column: str = "labels",
        dtype: Any = "int32",
        keep_text: bool = False,
        *,
        split_special_tokens: bool | None = None,
        roles: Mapping[str, str] | None = None,
        prompt_column: str | None = None,
        bad_rows: str = "error",
        max_bad: float = 0.01,
    ) -> None:
        sources = [check_name("TokenizeChat: column", column)]
        for argument, name in (("prompt_column", prompt_column), ("tools_column", tools_column)):
            if name is not None:
                sources.append(check_name(f"TokenizeChat: {argument}", name))
        check_choice("TokenizeChat: loss", loss, ["assistant", "last", "all"])
        self._prompt_column, self._tools_column = prompt_column, tools_column
        self._loss, self._now, self._roles, variables = loss, _moment(date), _roles(roles), _variables(template_args)
        policy = BadRows(self.name, bad_rows, max_bad)
        super().__init__(sources, tokenizer, split_special_tokens, into, labels_column, dtype, keep_text, policy)
        self._shared_tools = _tools(variables.pop("tools", None))
        self._variables = {**self.tokenizer.special_tokens, **variables}
        self._templates = self._choose_templates(template)
        self._check_templates()
        self._reads_date = any(writer.template.reads_date for writer in self._writers.values())
        if self._reads_date and date is None:
            _LOGGER.info("TokenizeChat took the date %s. Pass it as `date` to get the same output again.", self._date)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_writers"}

    def drawn(self) -> Mapping[str, Any]:
        return {"date": self._date} if self._reads_date else {}

    @property
    def _date(self) -> str:
        return self._now.isoformat().removesuffix("T00:00:00")

    def _choose_templates(self, template: str | None) -> dict[bool, str]:
        """Return the template for chats without tools, and the one for chats with them."""
        if template is not None and not (isinstance(template, str) and ("{{" in template or "{%" in template)):
            raise TensorError(f"TokenizeChat: template must be Jinja source, not {template!r:.60}.")
        known = self.tokenizer.templates if template is None else {"default": template}
        if "default" not in known:
            mend = "Use the model's instruction-tuned version, or pass Jinja source as `template`."
            raise TensorError(f"TokenizeChat: {self.tokenizer.name} has no chat template. {mend}")
        has_tools = self._tools_column is not None or self._shared_tools
        return {False: known["default"], True: known.get("tool_use" if has_tools else "default", known["default"])}

    @cached_property
    def _writers(self) -> "dict[bool, ChatWriter]":
        from beam_tensor.steps.tokenize.template import Template
        from beam_tensor.steps.tokenize.turn_style import EndTokens
        from beam_tensor.steps.tokenize.writer import ChatWriter

        encoder = self.tokenizer.encoder
        # Some tokenizers add runs of blanks as tokens.
        tokens = EndTokens(
            Spellings(filter(str.strip, encoder.added_tokens.values())), self._variables.get("eos_token")
        )
        options = tokens, encoder.special_tokens.values(), self._loss, self._split_special_tokens
        writers = {
            it: ChatWriter(Template(it, self._variables, self._now), *options) for it in {*self._templates.values()}
        }
        return {has_tools: writers[source] for has_tools, source in self._templates.items()}

    def _check_templates(self) -> None:
        from jinja2 import TemplateSyntaxError

        from beam_tensor.steps.tokenize.turn_style import TurnsNotFound

        try:
            writer = self._writers[False]
            needs_style = self._loss != "all" and not writer.template.has_generation_marks
            if needs_style and writer.finder.require_style().is_open_ended and not writer.finder.ending:
                mend = "Pass a `template` that ends them, or name a token as `eos_token` in `template_args`."
                raise TensorError(f"TokenizeChat: no token ends the assistant's turns, so it would never stop. {mend}")
        except TemplateSyntaxError as error:
            raise TensorError(
                f"TokenizeChat: line {error.lineno} of the template is wrong ({error.message}). Mend it."
            ) from None
        except TurnsNotFound as error:
            raise TensorError(f"TokenizeChat: {_not_found(error)}. {_MARK_TURNS}") from None

    def _check_types(self, schema: pa.Schema) -> None:
        for name in self._sources:
            if not holds_objects(type := schema.field(name).type):
                raise TensorError(f"TokenizeChat: column {name!r} is {type}, not a list of structs or its JSON text.")

    def _encode(self, rows: pa.Table) -> Encoded:
        from beam_tensor.steps.tokenize.writer import Written

        names = self._sources[0], self._prompt_column, self._tools_column
        columns = [row_values(rows.column(name)) if name else [None] * len(rows) for name in names]
        written, faults, writers = [], [], self._writers
        for row, values in enumerate(zip(*columns, strict=True)):
            try:
                chat = self._read(*values)
                text = _write(writers[bool(chat.tools)], chat)
                self._check_roles(chat)
                written.append(text)
            except BadChat as error:
                faults.append(RowError(row, f"TokenizeChat: {error.problem}", error.mend))
                written.append(Written("", []))

        encoder, texts = self.tokenizer.encoder, [each.text for each in written]
        if any(each.is_disguised for each in written):
            # Now the template's tokens go in disguise, and the chats' own texts are as they were.
            disguises = Disguises(writers[False].disguises.originals | writers[True].disguises.originals)
            encoder, texts = self.tokenizer.encoder_disguising(disguises.originals), list(map(disguises.swap, texts))
        tokens, spans = encoder.encode(texts), [each.spans for each in written]
        if all(parts == [(0, len(text))] for parts, text in zip(spans, texts, strict=True)):
            trained = np.ones(len(tokens.ids), bool)
        else:
            trained = tokens_in_spans(encoder, texts, tokens, spans)
        return Encoded(*tokens, faults, trained, lacks_reasoning=np.array([it.lacks_reasoning for it in written], bool))

    def _check_roles(self, chat: Chat) -> None:
        """A turn of the model's under another role would be written, and silently not trained on."""
        for message in () if self._loss == "all" else chat.messages[chat.prompt_length :]:
            if (role := message["role"]) not in KNOWN_ROLES and role not in self._roles.values():
                mend = f"Map it with `roles`: to assistant to train on it, or to {role!r} itself to keep it as context."
                raise BadChat(f"it is not clear who speaks as {role!r}", mend)

    def _read(self, value: Any, prompt: Any, tools: Any) -> Chat:
        column: str | None = self._sources[0]
        try:
            is_text = self._prompt_column is not None and is_plain_text(value)
            chat = read_chat([{"role": "assistant", "content": value}] if is_text else _valid(value), self._roles)
            if not chat.messages:
                raise ValueError("has no messages")
            column = self._prompt_column
            if prompt is not None and prompt not in ("", "[]"):
                chat = chat.after(self._read_prompt(_valid(prompt), is_text))
            column = self._tools_column
            tools = self._shared_tools if tools is None else _objects_if_any(_valid(tools)) or self._shared_tools
        except ValueError as error:
            raise BadChat(f"column {column!r} {error}") from None
        return chat._replace(tools=tools) if tools else chat

    def _read_prompt(self, prompt: Any, is_answer_text: bool) -> Chat:
        if is_plain_text(prompt):
            return Chat([{"role": "user", "content": prompt}])
        if is_answer_text and isinstance(prompt, str):
            mend = f"Say which with Compute: make {self._sources[0]!r} messages too, or make the prompt one message."
            raise BadChat(f"column {self._prompt_column!r} may be a user's text or the JSON of messages", mend)
        return read_chat(prompt, self._roles)


def _write(writer: "ChatWriter", chat: Chat) -> "Written":
    try:
        return writer.write(chat)
    except BadChat:
        raise
    except Exception as error:  # a template's expressions can raise anything
        from beam_tensor.steps.tokenize.turn_style import TurnsNotFound

        if isinstance(error, TurnsNotFound):
            raise BadChat(_not_found(error), _MARK_TURNS) from None
        problem = f"the template fails on this chat with {type(error).__name__}: {error}"
        mend = "Map the roles that it does not know with `roles`, filter out that row, or pass another `template`."
        raise BadChat(problem, mend) from None


def _valid(value: Any) -> Any:
    """Raise the error that `row_values` gave in place of a value."""
    if isinstance(value, ValueError):
        raise value
    return value


def _objects_if_any(value: Any) -> list[dict[str, Any]]:
    return as_objects(parsed(value or None) or [])


def _tools(given: Any) -> list[dict[str, Any]]:
    try:
        return _objects_if_any(given)
    except ValueError as error:
        raise TensorError(f"TokenizeChat: `tools` in template_args {error}.") from None


def _roles(given: Any) -> dict[str, str]:
    pairs = {} if given is None else given
    if not isinstance(pairs, Mapping) or not all(isinstance(it, str) for it in (*pairs, *pairs.values())):
        raise TensorError(f"TokenizeChat: roles must map names to names, as {{observation: tool}}, not {given!r:.60}.")
    return {**ROLES, **pairs}


def _not_found(cause: Exception) -> str:
    return f"the assistant's turns cannot be found in what the template writes, since {cause}"


def _moment(date: Any) -> datetime.datetime:
    try:
        return datetime.datetime.fromisoformat(str(datetime.date.today() if date is None else date))
    except ValueError:
        raise TensorError(f"TokenizeChat: date must be written as 2025-01-31, not {date!r}.") from None


def _variables(given: Any) -> dict[str, Any]:
    """Return plain data, since the sandbox lets a template call the methods of any object that it is given."""
    try:
        variables = json.loads(json.dumps({} if given is None else {**given}))
    except (TypeError, ValueError) as error:
        raise TensorError(f"TokenizeChat: template_args must map names to JSON values ({error}).") from None
    if "messages" in variables:
        raise TensorError("TokenizeChat: template_args cannot set `messages`, which is each row's chat.")
    return dict(variables)
