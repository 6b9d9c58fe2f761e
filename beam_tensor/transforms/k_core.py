"""Keeping the users and items that have enough events."""

from beam_tensor.engine.transform import Dropping, arguments_of
from beam_tensor.steps.k_core.step import KCoreStep


class KCore(Dropping):
    """Drop rows until every value of each column has its count of rows, as in `{"user": 5, "item": 5}`.

    The rows that stay keep their order. Values are compared as in `Dedup`. One worker holds the distinct values, of
    which there may be 50 million. It needs the whole data set, so it does not work in windows.
    """

    __init__ = arguments_of(KCoreStep)
