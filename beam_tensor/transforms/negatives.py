"""Random ids that a row does not hold."""

from beam_tensor.engine.transform import Transform, arguments_of
from beam_tensor.steps.negatives import NegativesStep


class Negatives(Transform):
    """Add ids that are in none of the row's `of` columns: one for each item of the first, or `count` a row.

    They come from the vocabulary that encoded the first `of` column, or the saved one that `vocabulary` names, by
    frequency to the `power`; or uniformly from `ids=[low, high]`, with `high` left out. With `count`, a row's draws
    are distinct. They follow from the row's position, which needs the whole data set, in no windows. With `key`, they
    follow from those columns instead, so a row keeps its draws when others are added.
    """

    __init__ = arguments_of(NegativesStep)
