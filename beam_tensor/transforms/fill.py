"""Constant tensors."""

from beam_tensor.engine.transform import Transform, arguments_of
from beam_tensor.steps.new_column.fill import FillStep


class Fill(Transform):
    """Add a column with a constant value, or replace the nulls of an existing column. It also works on streams.

    Args:
        column: The name of the new column, or with `missing_only` of an existing one.
        value: A scalar, or nested lists of the given shape. A float type stores the nearest value that it has, and any
            other type must hold it exactly.
        shape: The shape of each row's tensor. With `like`, it is the shape for each item.
        dtype: A NumPy dtype, its name, "bfloat16", or Paddle's number for a type.
        like: A list column whose shape is copied, so that there is a value for each of its items.
        missing_only: Whether to fill only the null rows of an existing column, which keeps its type.
    """

    __init__ = arguments_of(FillStep)
