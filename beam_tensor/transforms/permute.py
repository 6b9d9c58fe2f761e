"""Moving rows to the positions that a column gives."""

from beam_tensor.engine.transform import Transform, arguments_of
from beam_tensor.steps.permute import PermuteStep


class Permute(Transform):
    """Move each row to the position that its column `by` holds.

    For n rows, that column must hold each number from 0 to n - 1 exactly once. It needs the whole data set, so the
    input must be bounded and in the global window.
    """

    __init__ = arguments_of(PermuteStep)
