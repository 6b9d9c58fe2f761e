"""Numbers to the ids of their intervals."""

from beam_tensor.engine.transform import Fitting, arguments_of
from beam_tensor.steps.bucketize import BucketizeStep


class Bucketize(Fitting):
    """Replace each number in `column`, or in each of a list of columns, with the int32 id of its interval.

    The id is 3 plus the number of boundaries at or below the value. 0 is padding, and 1 is null or NaN. The boundaries
    are given, or are fitted to make `quantiles` intervals of about equal counts, or fewer if many values are equal.

    `where`, `fit_on` and `load` are as in `Normalize`. Fitting needs the whole data set; `boundaries` and `load` work
    in windows too.
    """

    __init__ = arguments_of(BucketizeStep)
