"""Normal random tensors."""

from beam_tensor.engine.transform import Transform, arguments_of
from beam_tensor.steps.new_column.random_values import NormalStep
from beam_tensor.streams import Stream


class Normal(Transform):
    """Add a column of normally distributed values. The input must be bounded and in the global window.

    Args:
        column: The name of the new column, or with `missing_only` of an existing one.
        mean: The mean.
        std: The standard deviation, before truncation.
        truncate: All values lie within this many standard deviations of the mean.
        seed: An integer, which is mixed with the column's name. None draws a seed, which is logged and recorded in the
            manifest.
        shape: The shape of each row's tensor. With `like`, it is the shape for each item.
        dtype: "float16", "bfloat16", "float32" or "float64". Values are drawn in float64 and rounded once.
        like: A list column whose shape is copied, so that there is a value for each of its items.
        missing_only: Whether to fill only the null rows of an existing column, which keeps its type.
    """

    __init__ = arguments_of(NormalStep)

    @property
    def column_seed(self) -> int | Stream:
        """The seed with which one call of the operator gives the whole column."""
        seed: int | Stream = self.step.column_seed
        return seed
