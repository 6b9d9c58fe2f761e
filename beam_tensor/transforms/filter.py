"""Keeping the rows that meet a condition."""

from beam_tensor.engine.transform import Dropping, arguments_of
from beam_tensor.steps.filter import FilterStep


class Filter(Dropping):
    """Keep the rows for which an SQL expression is true, and drop those for which it is false or null.

    It must come before batching. It also works on streams.

    Args:
        where: A DuckDB expression on one row, such as `"len(items) >= 3 AND kind <> 'view'"`. It may also be a dict of
            such rules by name. The report then counts each dropped row under the first rule that it fails.
    """

    __init__ = arguments_of(FilterStep)
