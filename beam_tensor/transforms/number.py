"""Positions for plain tables."""

from beam_tensor.engine.transform import Transform, arguments_of
from beam_tensor.steps.number import NumberStep


class Number(Transform):
    """Give the rows of plain Arrow tables positions that do not depend on how, or in what order, they arrive.

    Rows are sorted by the columns `by`, ascending with nulls last, and then by a fixed hash of their values. Steps that
    need positions do this by themselves, so use it only to choose an order. Chunks keep their positions unless `by`
    is given. The input must be bounded and in the global window.
    """

    __init__ = arguments_of(NumberStep)
