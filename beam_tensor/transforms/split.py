"""Named splits, for training and for evaluation."""

from beam_tensor.engine.transform import Transform, arguments_of
from beam_tensor.steps.split.step import SplitStep


class Split(Transform):
    """Divide the rows into a dict of named PCollections, in which they keep their order.

    Give one of `fractions`, `sizes`, `last` and `at`. With the last three, the rows that are left are `train`. Splits
    that look at one row at a time work in any window: `fractions` with `by` alone, and `at` without `by`.

    Args:
        by: The columns of the key.
        fractions: Each split's share. Keys go by a fixed hash, so none changes side as the data grows. With
            `order_by`, the rows are cut at the times that give these shares.
        sizes: The exact number of keys in each split, or of rows without `by`.
        order_by: The column of times.
        last: How many of each key's last events each split gets.
        at: The time at which each split begins.
        scored_column: Gives later splits their keys' earlier events too. This new column is false on those.
    """

    __init__ = arguments_of(SplitStep)
