"""Keeping the rows that meet a condition."""

from beam_tensor.engine.transform import Dropping, arguments_of
from beam_tensor.steps.filter import FilterStep


class Filter(Dropping):
    """Keep the rows for which an SQL expression is true. Those for which it is false or null are dropped and counted.

    It works on plain tables and in any window, before batching.

    Args:
        where: A DuckDB expression on one row's unpadded columns, such as `"len(items) >= 3 AND kind <> 'view'"`.
            Or rules, as a mapping from a name to an expression. They are tried in order, and a dropped row is counted
            under the first that it fails.
    """

    __init__ = arguments_of(FilterStep)
