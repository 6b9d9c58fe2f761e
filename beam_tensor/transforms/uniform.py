"""Uniform random tensors."""

from beam_tensor.engine.transform import Transform, arguments_of
from beam_tensor.steps.new_column.random_values import UniformStep
from beam_tensor.streams import Stream


class Uniform(Transform):
    """Add a column of uniform values in [min, max). The input must be bounded and in the global window.

    The column equals `ops.uniform_random((n, *shape), min, max, seed=self.column_seed)`, however rows are shared out.

    Args:
        column: The new column; with `missing_only`, an existing one.
        min: The lower bound.
        max: The upper bound.
        seed: An integer, which is mixed with the column's name, or a stream, whose state is copied. None draws one.
        shape: The shape of each row's tensor; with `like`, of each item.
        dtype: "float16", "bfloat16", "float32" or "float64".
        like: A column whose ragged shape is copied.
        missing_only: Fill just the null rows. The column keeps its type, which gives the dtype and any fixed shape.
    """

    __init__ = arguments_of(UniformStep)

    @property
    def column_seed(self) -> int | Stream:
        """The seed with which one call of the operator gives the whole column."""
        return self.step.column_seed.copy() if isinstance(self.step.column_seed, Stream) else self.step.column_seed
