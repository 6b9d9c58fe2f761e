"""Texts to token ids."""

from beam_tensor.engine.transform import Dropping, arguments_of
from beam_tensor.steps.tokenize.text import TokenizeStep


class Tokenize(Dropping):
    """Replace a column of text with its token ids, as `transformers` gives them. It needs the extra `text`.

    It works on plain tables and in any window. Nothing is padded, and a null text is an error.

    Args:
        column: The text.
        tokenizer: A Hugging Face model's name, its folder, or a `tokenizer.json`. Only the launcher reads it.
        prompt_column: Text that goes before `column`. With it there are labels: the ids, but -100 on the prompt.
            A token that spans the join is trained on.
        eos: True ends each row in the end token, and an integer in that id, unless the row ends so already.
            By default it is True with a `prompt_column`, and otherwise False.
        split_special_tokens: What a special token's spelling in the text is: plain text if True, the token if False,
            and by default an error, unless it is one end token at the end.
        into: The column of ids.
        labels_column: The column of labels, which are int32.
        dtype: The integer type of the ids.
        keep_text: Whether the text columns stay, except one that `into` replaces.
        pair_column: A second text, joined to the first as encoders expect. It adds the column `token_type_ids`.
        max_length: The most ids in a row. The text is cut, and the special tokens around it stay.
        bad_rows: "drop" sets aside a row that would be an error.
        max_bad: The share of all rows that may be bad before the job stops. In a stream or in windows it must be 1.
    """

    __init__ = arguments_of(TokenizeStep)
