"""Choosing and renaming columns."""

from beam_tensor.engine.transform import Transform, arguments_of
from beam_tensor.steps.select import SelectStep


class Select(Transform):
    """Keep these columns, in this order. It also works on batches and on streams.

    The column `row_mask`, which marks the filler rows of a batch, is always kept.

    Args:
        columns: One name, a list of names, or a dict from new name to old name. A name such as `events.aid` picks a
            field of a struct, or of each struct in a list. That column is called `aid` unless you rename it.
    """

    __init__ = arguments_of(SelectStep)
