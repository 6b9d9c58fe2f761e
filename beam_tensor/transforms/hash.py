"""Values to ids, without a fit."""

from beam_tensor.engine.transform import Transform, arguments_of
from beam_tensor.steps.hash import HashStep


class Hash(Transform):
    """Replace the values of `columns`, scalar or in lists, with one of `buckets` int32 ids from 3 up, by a fixed hash.

    0 is padding, and 1 is null or NaN. 7, 7.0 and "7" get one id. With `into`, the columns stay, and that new column
    has an id for each combination of their values. Another `seed` gives other ids. It works in any window.
    """

    __init__ = arguments_of(HashStep)
