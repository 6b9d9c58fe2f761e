"""Keeping the users and items that have enough events."""

from beam_tensor.engine.transform import Dropping, arguments_of
from beam_tensor.steps.k_core.step import KCoreStep


class KCore(Dropping):
    """Keep the k-core of an event log, by dropping the rows of rare values until no value is rare.

    The rows that are kept stay in their order. One worker holds the distinct values, of which there may be 50 million.
    It needs the whole data set, so the input must be bounded and in the global window.

    Args:
        min_counts: The fewest rows that each value of a column must have, as in `{"user": 5, "item": 5}`.
    """

    __init__ = arguments_of(KCoreStep)
