"""Normal random tensors."""

from beam_tensor.engine.transform import Transform, arguments_of
from beam_tensor.steps.new_column.random_values import NormalStep
from beam_tensor.streams import Stream


class Normal(Transform):
    """Add a column of normal values, the same however rows are shared out. The input must be bounded and unwindowed.

    Args:
        column: The new column; with `missing_only`, an existing one.
        mean: The mean.
        std: The standard deviation, before truncation.
        truncate: Keeps all values within this many standard deviations of the mean.
        seed: An integer, which is mixed with the column's name. None draws one.
        shape: The shape of each row's tensor; with `like`, of each item.
        dtype: "float16", "bfloat16", "float32" or "float64". Values are drawn in float64 and rounded once.
        like: A column whose ragged shape is copied.
        missing_only: Fill just the null rows. The column keeps its type, which gives the dtype and any fixed shape.
    """

    __init__ = arguments_of(NormalStep)

    @property
    def column_seed(self) -> int | Stream:
        """The seed with which one call of the operator gives the whole column."""
        seed: int | Stream = self.step.column_seed
        return seed
