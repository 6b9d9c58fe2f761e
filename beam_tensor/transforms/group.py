"""Joining events into histories."""

from beam_tensor.engine.transform import Dropping, arguments_of
from beam_tensor.steps.group.step import GroupStep


class Group(Dropping):
    """Turn events into histories: make one row for each key, with the values of its events as lists.

    The order of the groups depends only on their keys. If the input is in Beam's windows, it works on each window
    separately.

    Args:
        by: The column or columns of the key.
        order_by: The column or columns to sort each list by, ascending. Ties stay in input order, and a null is an
            error.
        columns: The columns that become lists. The default is all but `by`, and any others are left out.
        min_length: Groups with fewer events are dropped.
        max_length: Groups with more events are truncated.
        keep: Whether truncation keeps the "start" or the "end".
        gap: A pause in the first `order_by` column that is longer than this starts a new row, to which the lengths then
            apply. Give a duration such as "30m" for times, and a number for numbers.
        null_keys: What happens to an event whose key is null or NaN: "error", "drop", or "keep" it as one more key.
    """

    __init__ = arguments_of(GroupStep)
