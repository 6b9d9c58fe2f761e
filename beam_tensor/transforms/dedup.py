"""Removing repeated rows."""

from beam_tensor.engine.transform import Dropping, arguments_of
from beam_tensor.steps.dedup import DedupStep


class Dedup(Dropping):
    """Keep one row for each distinct value of `by`. The rows that are kept stay in their order.

    Values are compared by a 128-bit hash, and a null equals a null. The dead letter of a duplicate names the row that
    was kept. If the input is in Beam's windows, it works on each window separately.

    Args:
        by: One column or several. They may have any type, including lists.
        order_by: The columns that say which duplicate is earlier. Without them, and among ties, input order decides.
        keep: "start" keeps the earliest duplicate, and "end" keeps the latest.
    """

    __init__ = arguments_of(DedupStep)
