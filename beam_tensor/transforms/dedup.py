"""Removing repeated rows."""

from beam_tensor.engine.transform import Dropping, arguments_of
from beam_tensor.steps.dedup import DedupStep


class Dedup(Dropping):
    """Keep one row of each value. Rows stay in input order. A dead letter names the row that was kept.

    Values are compared by a hash of 128 bits. A null equals a null. In windows, it works on each window by itself.

    Args:
        by: One column or several, of any type, lists too.
        order_by: The columns that say which row is earlier. Ties, and all rows without it, go by input order.
        keep: "start" for the earliest row, or "end" for the latest.
    """

    __init__ = arguments_of(DedupStep)
