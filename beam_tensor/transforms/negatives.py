"""Random ids that a row does not hold."""

from beam_tensor.engine.transform import Transform, arguments_of
from beam_tensor.steps.negatives import NegativesStep


class Negatives(Transform):
    """Add a column of negative samples, which are random ids that the row does not hold.

    Unless `ids` is given, they come from the vocabulary that encoded the first `of` column. Without `key`, a row's
    draws depend on its position, so the input must be bounded and in the global window.

    Args:
        column: The name of the new column.
        of: The column or columns whose ids are never drawn for that row.
        count: The number of distinct ids for each row. Without it, there is one for each item of the first `of` column,
            and they may repeat.
        power: Each id is weighted by its count in the vocabulary, raised to this power. 0 draws uniformly.
        ids: `[low, high]` draws uniformly from `range(low, high)`, without a vocabulary.
        vocabulary: The path of a saved vocabulary to draw from.
        seed: An integer. None draws a seed, which is logged and recorded in the manifest.
        key: The column or columns that the draws depend on, in place of the position. A row then keeps its draws when
            other rows are added.
    """

    __init__ = arguments_of(NegativesStep)
