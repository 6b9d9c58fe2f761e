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


class PromptRequestStep(ChatRequestStep):
    """For a request that has only the job's `prompt_column`, which may be a user's plain text."""

    def _read(self, value: Any, prompt: Any, tools: Any) -> Chat:
        return super()._read([{"role": "user", "content": value}] if is_plain_text(value) else value, prompt, tools)
