"""Named splits, for training and for evaluation."""

from beam_tensor.engine.transform import Transform, arguments_of
from beam_tensor.steps.split.step import SplitStep


class Split(Transform):
    """Divide the rows into named splits, such as `train` and `test`. The result is a dict of PCollections.

    Give one of `fractions`, `sizes`, `last` and `at`. With the last three, the rows that are not held out form the
    split `train`. Rows keep their order. Two forms also work on streams: `fractions` with `by` alone, and `at` without
    `by`.

    Args:
        by: The column or columns of the key, such as a user.
        fractions: Each split's share. With `by`, a hash of the key chooses the split, so a key stays in its split as
            the data grows. With `order_by`, the rows are cut at the times that give these shares.
        seed: Another seed holds out other keys.
        sizes: The exact number of keys in each split. Without `by`, it is the number of rows.
        order_by: The column of times.
        last: How many of each key's last events each split gets.
        at: The time at which each split begins.
        scored_column: With this, each split also gets the events of earlier splits, as context. It names a new column,
            which is true only on the split's own events.
    """

    __init__ = arguments_of(SplitStep)
