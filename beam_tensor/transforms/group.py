"""Joining events into histories."""

from beam_tensor.engine.transform import Dropping, arguments_of
from beam_tensor.steps.group.step import GroupStep


class Group(Dropping):
    """Make one row for each key, in which the values of the key's rows are lists.

    A key's rows are joined across all files and workers. Groups come in an order that depends on their keys alone.
    In windows, it works on each window by itself.

    Args:
        by: The key: one column, or several.
        order_by: One column or several that order each list, rising. Ties keep their input order. A null is an error.
        columns: The columns that become lists; by default all but `by`. Any others are left out.
        min_length: Groups of fewer rows are dropped. Their rows are the dead letters.
        max_length: Longer lists are truncated.
        keep: What truncation keeps: the "start" or the "end".
        gap: A longer pause in the first `order_by` column starts a new row, to which the lengths then apply.
            It is a duration such as "30m" for times, and a number for numbers.
        null_keys: What a key with a null or NaN causes: "error", "drop", or "keep" to treat it as any other value.
    """

    __init__ = arguments_of(GroupStep)
