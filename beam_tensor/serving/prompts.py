"""Writing a chat that awaits its answer."""

from typing import Any

from beam_tensor.steps.tokenize.messages import Chat, Messages
from beam_tensor.steps.tokenize.writer import ChatWriter, Written


class RequestWriter(ChatWriter):
    """Has all the checks of the job's writer, and what that has learnt of the template."""

    def __init__(self, writer: ChatWriter) -> None:
        vars(self).update(vars(writer))

    def write(self, chat: Chat) -> Written:
        if _is_answered(chat):
            return super().write(chat)
        return super().write(chat._replace(muted=(), prompt_length=0))._replace(spans=[])

    def _in_dialect(self, chat: Chat) -> tuple[Messages, dict[str, Any]]:
        messages, variables = super()._in_dialect(chat)
        return messages, variables if _is_answered(chat) else variables | {"add_generation_prompt": True}

    def _turns(self, chat: Chat) -> list[int]:
        return super()._turns(chat) if _is_answered(chat) else []


def _is_answered(chat: Chat) -> bool:
    return bool(chat.messages[-1]["role"] == "assistant")
