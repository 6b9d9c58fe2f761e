"""Exact batches."""

from beam_tensor.engine.transform import Dropping, arguments_of
from beam_tensor.steps.batch import BatchStep


class Batch(Dropping):
    """Divide consecutive rows into batches of exactly `size` rows.

    Only the last batch can be short. In Beam's windows, each window has a last batch of its own, and so does each pane
    of a trigger.

    Args:
        size: The number of rows in a batch.
        remainder: Whether to "keep" the short batch, "drop" it, or "pad" it with filler rows. "pad" adds the column
            `row_mask`, which is 0 on those rows.
    """

    __init__ = arguments_of(BatchStep)
