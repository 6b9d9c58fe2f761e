"""Element types, given as NumPy does or by Paddle's type number."""

from types import ModuleType
from typing import Any

import numpy as np

from beam_tensor.errors import suggest

# Paddle's VarType numbers, as saved programs and operator attributes hold them.
_PADDLE_TYPES: dict[int, str] = {
    0: "bool",
    1: "int16",
    2: "int32",
    3: "int64",
    4: "float16",
    5: "float32",
    6: "float64",
    20: "uint8",
    21: "int8",
    22: "bfloat16",
    23: "complex64",
    24: "complex128",
    32: "float8_e4m3fn",
    33: "float8_e5m2",
    36: "uint16",
    37: "uint32",
    38: "uint64",
}
_NUMERIC = list(_PADDLE_TYPES.values())
_NOT_IN_NUMPY = ("bfloat16", "float8_e4m3fn", "float8_e5m2")


def resolve_dtype(dtype: Any) -> np.dtype[Any]:
    """Return the numeric or bool dtype that a NumPy dtype, its name or Paddle's type number stands for.

    >>> resolve_dtype("bfloat16"), resolve_dtype(5)
    (dtype(bfloat16), dtype('float32'))
    """
    if isinstance(dtype, int | np.integer) and not isinstance(dtype, bool):
        if int(dtype) not in _PADDLE_TYPES:
            known = ", ".join(f"{number} ({kind})" for number, kind in _PADDLE_TYPES.items())
            raise ValueError(f"dtype {dtype} is not one of Paddle's element type numbers: {known}")
        dtype = _PADDLE_TYPES[int(dtype)]
    if isinstance(dtype, str) and dtype in _NOT_IN_NUMPY:
        return np.dtype(getattr(_ml_dtypes(), dtype))
    try:
        # NumPy reads None as float64, which is no operator's default.
        resolved = None if dtype is None else np.dtype(dtype)
    except (TypeError, ValueError, SyntaxError):
        resolved = None
    if resolved is None or resolved.name not in _NUMERIC or not resolved.isnative:
        shown = str(dtype if resolved is None else resolved)
        raise TypeError(f"dtype {shown!r} is not a supported numeric type. {suggest(shown, _NUMERIC)}")
    return resolved


def is_float(dtype: np.dtype[Any]) -> bool:
    """Tell whether this is a real floating type. `dtype.kind` does not say so for bfloat16 and float8."""
    return dtype.name in _NUMERIC and dtype.kind not in "biuc"


def float_info(dtype: np.dtype[Any]) -> Any:
    """Return `np.finfo` of any floating or complex type."""
    return (_ml_dtypes() if dtype.name in _NOT_IN_NUMPY else np).finfo(dtype)


def _ml_dtypes() -> ModuleType:
    # Importing it takes up to a second, which a job that has no such column should not pay.
    import ml_dtypes

    return ml_dtypes
