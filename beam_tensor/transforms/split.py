"""Named splits, by a fixed hash of a key."""

from beam_tensor.engine.transform import Transform, arguments_of
from beam_tensor.steps.split import SplitStep


class Split(Transform):
    """Divide the rows into a dict of named PCollections. Rows with equal keys stay together, and keep their order.

    A row's side depends only on its values in the columns `by`, on `fractions` and on `seed`, so a key never changes
    side as the data grows. `fractions` maps each name to its expected share of the keys, and adds up to 1.
    """

    __init__ = arguments_of(SplitStep)
