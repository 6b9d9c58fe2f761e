"""Columns made by expressions."""

from beam_tensor.engine.transform import Transform, arguments_of
from beam_tensor.steps.compute import ComputeStep


class Compute(Transform):
    """Add or replace columns, using SQL expressions. It also works on batches and on streams.

    Args:
        columns: A dict from each column's name to a DuckDB expression, such as `{"size": "len(items)"}`. Every
            expression sees one row, as it came in. It cannot read a padded column.
    """

    __init__ = arguments_of(ComputeStep)
