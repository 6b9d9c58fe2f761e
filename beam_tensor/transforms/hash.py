"""Values to ids, without a fit."""

from beam_tensor.engine.transform import Transform, arguments_of
from beam_tensor.steps.hash import HashStep


class Hash(Transform):
    """Replace each value with an int32 id that a fixed hash chooses. Different values may share an id.

    Ids start at 3. Id 0 is kept for padding, and a null or NaN gets 1. The values 7, 7.0 and "7" get the same id. It
    also works on streams.

    Args:
        columns: One column or several, of single values or of lists.
        buckets: The number of ids.
        into: A new column with an id for each combination of the columns' values. The columns then stay as they are.
        seed: Another seed gives other ids.
    """

    __init__ = arguments_of(HashStep)
