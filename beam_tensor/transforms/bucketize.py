"""Numbers to the ids of their intervals."""

from beam_tensor.engine.transform import Fitting, arguments_of
from beam_tensor.steps.bucketize import BucketizeStep


class Bucketize(Fitting):
    """Replace each number with the int32 id of the interval that it falls in.

    The id is 3 plus the number of boundaries at or below the value. Id 0 is kept for padding, and a null or NaN gets 1.
    Give one of `boundaries`, `quantiles` and `load`. Only `quantiles` needs the whole data set, so the other two also
    work on streams.

    Args:
        column: One column or several, each of which is treated by itself.
        boundaries: The rising numbers at which a new interval begins.
        quantiles: The number of intervals to fit, with about equally many values in each. There may be fewer if many
            values are equal.
        where: An SQL condition. Only the rows that meet it are counted.
        fit_on: The name of the split to count. The step then takes a dict of splits, and changes them all. "all" counts
            every row, even though a `Split` follows.
        load: Saved boundaries to use, as in `Normalize`.
    """

    __init__ = arguments_of(BucketizeStep)
