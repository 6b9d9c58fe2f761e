"""Element types, given as NumPy does or by Paddle's type number."""

from typing import Any

import ml_dtypes
import numpy as np

from beam_tensor.errors import suggest

# Paddle's VarType numbers, as saved programs and operator attributes hold them.
_PADDLE_TYPES: dict[int, Any] = {
    0: np.bool_,
    1: np.int16,
    2: np.int32,
    3: np.int64,
    4: np.float16,
    5: np.float32,
    6: np.float64,
    20: np.uint8,
    21: np.int8,
    22: ml_dtypes.bfloat16,
    23: np.complex64,
    24: np.complex128,
    32: ml_dtypes.float8_e4m3fn,
    33: ml_dtypes.float8_e5m2,
    36: np.uint16,
    37: np.uint32,
    38: np.uint64,
}
_NUMERIC = [np.dtype(scalar_type) for scalar_type in _PADDLE_TYPES.values()]


def resolve_dtype(dtype: Any) -> np.dtype[Any]:
    """Return the numeric or bool dtype that a NumPy dtype, its name or Paddle's type number stands for.

    >>> resolve_dtype("bfloat16"), resolve_dtype(5)
    (dtype(bfloat16), dtype('float32'))
    """
    if isinstance(dtype, int | np.integer) and not isinstance(dtype, bool):
        if int(dtype) not in _PADDLE_TYPES:
            known = ", ".join(f"{number} ({np.dtype(kind)})" for number, kind in _PADDLE_TYPES.items())
            raise ValueError(f"dtype {dtype} is not one of Paddle's element type numbers: {known}")
        return np.dtype(_PADDLE_TYPES[int(dtype)])
    try:
        # NumPy reads None as float64, which is no operator's default.
        resolved = None if dtype is None else np.dtype(dtype)
    except (TypeError, ValueError, SyntaxError):
        resolved = None
    if resolved is None or resolved not in _NUMERIC:
        shown = str(dtype if resolved is None else resolved)
        raise TypeError(f"dtype {shown!r} is not a supported numeric type. {suggest(shown, map(str, _NUMERIC))}")
    return resolved


def is_float(dtype: np.dtype[Any]) -> bool:
    """Tell whether this is a real floating type. `dtype.kind` does not say so for bfloat16 and float8."""
    return dtype in _NUMERIC and dtype.kind not in "biuc"
