"""Chats in a request.

One that ends in the assistant's turn is written as in the job, so that it can be scored. Any other asks for an answer:
it ends in the template's generation prompt, and none of its tokens has a label.
"""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from beam_tensor.steps.tokenize.chat import TokenizeChatStep
from beam_tensor.steps.tokenize.messages import Chat, is_plain_text

if TYPE_CHECKING:
    from beam_tensor.steps.tokenize.writer import ChatWriter


class ChatRequestStep(TokenizeChatStep):
    @cached_property
    def _writers(self) -> "dict[bool, ChatWriter]":
        from beam_tensor.serving.prompts import RequestWriter  # loads Jinja, which is an extra

        return {has_tools: RequestWriter(writer) for has_tools, writer in super()._writers.items()}

    def _read(self, value: Any, prompt: Any, tools: Any) -> Chat:
        if value is None and prompt:  # the answer is yet to come
            return super()._read(_as_messages(prompt), None, tools)
        return super()._read(value, prompt, tools)


class PromptRequestStep(ChatRequestStep):
    """For a request that has only the job's `prompt_column`, which may be a user's plain text."""

    def _read(self, value: Any, prompt: Any, tools: Any) -> Chat:
        return super()._read(_as_messages(value), prompt, tools)


def _as_messages(prompt: Any) -> Any:
    return [{"role": "user", "content": prompt}] if is_plain_text(prompt) else prompt
