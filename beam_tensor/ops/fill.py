"""`fill_constant`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from beam_tensor.ops.outputs import Shape, output_array, resolve_shape
from beam_tensor.ops.values import cast_exactly


def fill_constant(
    shape: Shape, value: Any = 0, dtype: Any = "float32", *, out: NDArray[Any] | None = None
) -> NDArray[Any]:
    """Return a tensor with `value` in every element.

    A float dtype gets the nearest value. An integer or bool dtype must hold the value exactly.

    >>> fill_constant([1, 2], 2**63 - 1, "int64")
    array([[9223372036854775807, 9223372036854775807]])
    """
    extents, element = resolve_shape(shape), cast_exactly(value, dtype)
    if element.size != 1:
        raise ValueError(f"value must be one number, not {element.size}")
    out = output_array(out, extents, element.dtype)
    # Memory bounds this, so a kernel of our own would add only its compile time.
    np.copyto(out, element.reshape(()))
    return out
