"""A random permutation as a column."""

from beam_tensor.engine.transform import Transform, arguments_of
from beam_tensor.steps.rand_perm import RandPermStep


class RandPerm(Transform):
    """Add a column with a random permutation of the row numbers. The rows themselves do not move.

    Of n rows, row j gets `ops.randperm(n, seed=seed)[j]`. It needs the whole data set, so the input must be bounded and
    in the global window.

    Args:
        column: The name of the new column.
        seed: An integer, or a generator from `beam_tensor.streams`, which is copied. None draws a seed, which is logged
            and recorded in the manifest.
        dtype: The column's type, which must hold every number up to n - 1 exactly.
    """

    __init__ = arguments_of(RandPermStep)
