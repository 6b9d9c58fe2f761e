"""Packing several sequences into each row."""

from beam_tensor.engine.transform import Dropping, arguments_of
from beam_tensor.steps.pack.step import PackStep


class Pack(Dropping):
    """Fit several sequences into each row of `length` items, so that little of the row is padding.

    Each sequence in a packed row is a segment. Other columns become lists with an entry for each segment. Rows with an
    empty or null list are dropped and counted. It needs the whole data set, so the input must be bounded and in the
    global window.

    Args:
        columns: One list column, or several that are equally long in each row.
        length: The width of a packed row.
        value: The pad value, as in `Pad`.
        first_value: A value that replaces the first item of each segment. For labels it defaults to -100, so that no
            sequence is predicted from the one before. `{"labels": None}` leaves them as they are.
        overflow: What happens to a longer list: "error", "truncate", "split" into several rows, or "drop".
        strategy: "best_fit" keeps sequences whole, and places the longest first. "concat" joins all sequences and cuts
            after every `length` items, so that none is too long.
        within: "best_fit" packs this many consecutive rows at a time. They may take up to 1 GiB.
        keep: Whether truncation keeps the "start" or the "end".
        segment_column: The int32 column that numbers a row's segments from 1, and is 0 on padding. None leaves it out,
            and then nothing in the output tells items from padding.
        position_column: The int32 column that counts each segment's items from 0. None leaves it out.
    """

    __init__ = arguments_of(PackStep)
