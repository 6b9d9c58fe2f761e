"""Padding ragged columns."""

from beam_tensor.engine.transform import Dropping, arguments_of
from beam_tensor.steps.pad.step import PadStep


class Pad(Dropping):
    """Pad lists to one length, and add a column with their true lengths. A null list is padded like an empty one.

    Args:
        columns: One list column, or several that are equally long in each row.
        length: The length to pad to, or a length for each level of nested lists. Without it, the step must follow
            `Batch` or `Bucket`, and pads each batch to its longest row or its bucket's boundary.
        value: A scalar, a whole frame, or a dict with one of those for each column. The default is -100 for labels, the
            tokenizer's pad id for token ids, and otherwise zero.
        side: Whether the padding goes on the "right" or the "left".
        overflow: What happens to a longer list: "error", "truncate", "split" into several rows, or "drop".
        keep: Whether truncation keeps the "start" or the "end".
        multiple_of: The width of each batch is rounded up to a multiple of this.
        null_items: What happens to a null inside a list: "error" stops the job, and "pad" puts the pad value there.
        length_column: The int64 column of lengths after truncation. The default is `<first column>_length`.
        mask_column: An int8 column to add, which is 1 on real items and 0 on padding.
        position_column: An int32 column to add, which counts real items from 0 and is 0 on padding.
    """

    __init__ = arguments_of(PadStep)
