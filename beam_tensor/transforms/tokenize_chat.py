"""Chats to token ids and labels."""

from beam_tensor.engine.transform import Dropping, arguments_of
from beam_tensor.steps.tokenize.chat import TokenizeChatStep


class TokenizeChat(Dropping):
    """Format each chat with the model's template, and replace it with ids and labels. It needs the extra `text`.

    A chat is bad if the template leaves out one of its messages, tools or tool calls, or if the assistant's turns
    cannot be found in the result. The template needs no `{% generation %}` marks. It also works on streams.

    Args:
        column: The chats, as lists of messages in OpenAI's or ShareGPT's form, or as JSON text. With a `prompt_column`,
            it may be the text of the answer. A turn with `weight: 0` is not trained on.
        tokenizer: A Hugging Face model's name, its folder, or a `tokenizer.json`. Workers are sent a copy.
        loss: What is trained on: every "assistant" turn with its end token, only the "last" one, or "all" tokens. The
            other labels are -100.
        template: Jinja source to use in place of the model's template.
        template_args: Further variables for the template.
        tools_column: The column with each chat's tool definitions, as a list or as JSON text.
        date: The date for a template that writes today's, such as "2025-01-31". The default is the day on which the job
            starts, which the manifest records.
        into: The name of the column of ids.
        labels_column: The name of the column of labels, which are int32.
        dtype: The integer type of the ids.
        keep_text: Whether to keep the chats, prompts and tools, unless `into` has the name of one of those columns.
        split_special_tokens: What to do if a message contains a special token. True keeps it as ordinary text, and
            False makes it the token. By default the row is bad. The template's own tokens are not affected.
        roles: A dict from the data's roles to the template's. `human` and `gpt` need no entry.
        prompt_column: A user's text, or a list of messages, that comes before `column` and is never trained on.
        bad_rows: What happens to a row that cannot be tokenised: "error" stops the job, and "drop" sets it aside.
        max_bad: The job stops if more than this share of the rows is bad. In a stream or in windows it must be 1.
    """

    __init__ = arguments_of(TokenizeChatStep)
