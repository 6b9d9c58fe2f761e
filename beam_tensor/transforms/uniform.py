"""Uniform random tensors."""

from beam_tensor.engine.transform import Transform, arguments_of
from beam_tensor.steps.new_column.random_values import UniformStep
from beam_tensor.streams import Stream


class Uniform(Transform):
    """Add a column of uniform random values. The input must be bounded and in the global window.

    For n rows of one shape, the column equals `ops.uniform_random((n, *shape), min, max, seed=self.column_seed)`.

    Args:
        column: The name of the new column, or with `missing_only` of an existing one.
        min: The lower bound, which can be drawn.
        max: The upper bound, which is left out.
        seed: An integer, which is mixed with the column's name, or a generator from `beam_tensor.streams`, which is
            copied. None draws a seed, which is logged and recorded in the manifest.
        shape: The shape of each row's tensor. With `like`, it is the shape for each item.
        dtype: "float16", "bfloat16", "float32" or "float64".
        like: A list column whose shape is copied, so that there is a value for each of its items.
        missing_only: Whether to fill only the null rows of an existing column, which keeps its type.
    """

    __init__ = arguments_of(UniformStep)

    @property
    def column_seed(self) -> int | Stream:
        """The seed with which one call of the operator gives the whole column."""
        return self.step.column_seed.copy() if isinstance(self.step.column_seed, Stream) else self.step.column_seed
