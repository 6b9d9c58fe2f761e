"""Putting rows in a fixed order."""

from beam_tensor.engine.transform import Transform, arguments_of
from beam_tensor.steps.number import NumberStep


class Number(Transform):
    """Put the rows in a fixed order, which does not depend on how they arrived.

    Rows from your own Beam code have no order. Steps that need one make it by themselves, so use this only to choose
    the order. It needs the whole data set, so the input must be bounded and in the global window.

    Args:
        by: The column or columns to sort by, ascending and with nulls last. Ties are broken by a hash of each row's
            values. Without `by`, rows that already have an order keep it.
    """

    __init__ = arguments_of(NumberStep)
