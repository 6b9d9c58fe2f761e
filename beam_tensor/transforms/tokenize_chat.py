"""Chats to token ids and labels."""

from beam_tensor.engine.transform import Dropping, arguments_of
from beam_tensor.steps.tokenize.chat import TokenizeChatStep


class TokenizeChat(Dropping):
    """Write each chat in the model's template, and replace it with token ids and labels. It needs the extra `text`.

    It works on plain tables and in any window. A template needs no `{% generation %}` marks. It is an error if it
    leaves out a message, a tool or a tool call, or if the assistant's turns cannot be found in what it writes.

    Args:
        column: Lists of messages, as OpenAI or ShareGPT store them, or their JSON text. After a `prompt_column` it may
            be the answer's text. A turn with `weight: 0` gets no labels.
        tokenizer: A Hugging Face model's name, its folder, or a `tokenizer.json`. Only the launcher reads it.
        loss: What gets a label other than -100: "assistant" turns with their end tokens, the "last" of them, or "all".
        template: Jinja source in place of the model's.
        template_args: Further variables for the template.
        tools_column: Each chat's tool definitions, as a list or its JSON text.
        date: What a template takes for today, such as "2025-01-31". By default the launcher's date, which is recorded.
        into: The column of ids.
        labels_column: The column of labels, which are int32.
        dtype: The integer type of the ids.
        keep_text: Whether the chats, prompts and tools stay, except a column that `into` replaces.
        split_special_tokens: What a special token's spelling in a chat is: plain text if True, the token if False, and
            by default an error. The template's own tokens are always tokens.
        roles: Maps the data's roles to the template's. `human` and `gpt` are known.
        prompt_column: A user's text, or messages, that come before `column` and are never trained on.
        bad_rows: "drop" sets aside a row that would be an error.
        max_bad: The share of all rows that may be bad before the job stops. In a stream or in windows it must be 1.
    """

    __init__ = arguments_of(TokenizeChatStep)
