"""Texts to token ids."""

from beam_tensor.engine.transform import Dropping, arguments_of
from beam_tensor.steps.tokenize.text import TokenizeStep


class Tokenize(Dropping):
    """Replace a column of text with its token ids. It needs the extra `text`.

    Nothing is padded, and a null text makes its row bad. It also works on streams.

    Args:
        column: The column of texts.
        tokenizer: A Hugging Face model's name, its folder, or a `tokenizer.json`. Workers are sent a copy.
        prompt_column: A column of prompts, which go before the texts. The step then adds labels, which are the ids with
            -100 on the prompt. A token that lies partly in the text is trained on.
        eos: True appends the end token, and an integer appends that id, unless the row already ends in it. The default
            is True with a `prompt_column`, and otherwise False.
        split_special_tokens: What to do if a text contains a special token. True keeps it as ordinary text, and False
            makes it the token. By default the row is bad, unless that is one end token at its end.
        into: The name of the column of ids.
        labels_column: The name of the column of labels, which are int32.
        dtype: The integer type of the ids.
        keep_text: Whether to keep the text columns, unless `into` has the name of one.
        pair_column: A second text, joined to the first as encoders such as BERT expect. It adds `token_type_ids`.
        max_length: The most ids in a row. Truncation cuts the text, and keeps the special tokens around it.
        bad_rows: What happens to a row that cannot be tokenised: "error" stops the job, and "drop" sets it aside.
        max_bad: The job stops if more than this share of the rows is bad. In a stream or in windows it must be 1.
    """

    __init__ = arguments_of(TokenizeStep)
