"""Padding ragged columns."""

from beam_tensor.engine.transform import Dropping, arguments_of
from beam_tensor.steps.pad.step import PadStep


class Pad(Dropping):
    """Pad ragged columns into tensors that keep their item type, and add a column of lengths.

    Args:
        columns: One column, or several with equal lengths in each row. Other columns pass through.
        length: The width, with one entry per ragged level. Without it, each batch is as wide as its longest row.
        value: A scalar, one time step, or a mapping from column to either. The default is -100 for labels,
            the tokenizer's pad id for ids, and otherwise zero.
        side: Where the padding goes: "right" or "left".
        overflow: What a longer row causes: "error", "truncate", "split" (other columns repeat) or "drop".
        keep: What truncation keeps: the "start" or the "end".
        multiple_of: Rounds up the width of each batch.
        null_items: What a null item causes: "error", or "pad" to put the pad value there. A null row is empty.
        length_column: The int64 lengths after truncation; by default `<first column>_length`.
        mask_column: An int8 column that is 1 on real items.
        position_column: An int32 column that counts real items from 0, and is 0 on padding.
    """

    __init__ = arguments_of(PadStep)
