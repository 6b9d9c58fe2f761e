"""Batches of rows of similar length."""

from beam_tensor.engine.transform import Dropping, arguments_of
from beam_tensor.steps.bucket.step import BucketStep


class Bucket(Dropping):
    """Make batches from rows of similar length. A later `Pad` without `length` pads to each bucket's boundary.

    The batches are shuffled, but the rows of a bucket keep their order, so put `Shuffle` first to mix them. It needs
    the whole data set, so the input must be bounded and in the global window.

    Args:
        column: The list column to measure. Name the columns that line up with it too, so that they are cut alike.
        boundaries: Rising lengths. Bucket i holds the rows with `boundaries[i - 1] < length <= boundaries[i]`.
        size: The number of rows in a batch.
        max_cells: A budget of items for each batch, in place of `size`. A batch gets `max_cells // boundary` rows.
        overflow: What happens to a row that is longer than the last boundary: "error", "truncate", "split" or "drop".
        remainder: What happens to the short batch of each bucket: "keep", "drop" or "pad", as in `Batch`.
        seed: The seed for the order of the batches. None draws a seed, which is logged and recorded in the manifest.
        keep: Whether truncation keeps the "start" or the "end".
        measure: "equal" requires the columns to be equally long in each row, and "max" goes by the longest.
    """

    __init__ = arguments_of(BucketStep)
