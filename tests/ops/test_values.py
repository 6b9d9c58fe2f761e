from decimal import Decimal
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beam_tensor import ops
from beam_tensor.ops.dtypes import resolve_dtype
from beam_tensor.ops.values import cast_exactly


@pytest.mark.parametrize(
    ("given", "name"),
    [(0, "bool"), (3, "int64"), (np.int32(5), "float32"), (22, "bfloat16"), (np.uint8, "uint8"), ("f2", "float16")],
)
def test_dtypes_resolve(given, name):
    assert resolve_dtype(given).name == name


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        (7, ValueError, r"5 \(float32\)"),
        ("flaot32", TypeError, "Did you mean 'float32'"),
        *[(given, TypeError, "not a supported") for given in (None, True, "U3", object, "datetime64[s]")],
    ],
)
def test_other_dtypes_are_refused(given, error, message):
    with pytest.raises(error, match=message):
        resolve_dtype(given)


@pytest.mark.parametrize(
    ("value", "dtype", "expected"),
    [
        ([2**63 - 1, -(2**63), 2.0], "int64", [2**63 - 1, -(2**63), 2]),
        (2**64 - 1, "uint64", 2**64 - 1),
        ([[True, 0.0], [1, Decimal(0)]], "bool", [[True, False], [True, False]]),
        ([np.float16(3), ml_dtypes.bfloat16(4), np.True_, np.array(5), 6 + 0j], "int8", [3, 4, 1, 5, 6]),
        (np.array([1.5], ml_dtypes.bfloat16), "float64", [1.5]),
        (Fraction(1, 3), "float64", 1 / 3),
        (1 + 2j, "complex64", 1 + 2j),
        ([65519.9, 65520, -(10**400)], "float16", [65504, np.inf, -np.inf]),
        # Just above a tie, by less than float32 or float64 can see.
        (1 + 2**-8 + 2**-40, "bfloat16", 1 + 2**-7),
        (2**60 + 2**36 + 1, "float32", 2**60 + 2**37),
    ],
)
def test_values_are_kept_or_rounded_once(value, dtype, expected):
    cast = cast_exactly(value, dtype)
    assert (cast.dtype, cast.tolist()) == (dtype, expected)


@given(st.floats() | st.floats(-7e4, 7e4) | st.floats(-1e-4, 1e-4), st.sampled_from(["float16", "float32", "float64"]))
def test_floats_round_as_numpy_rounds_them(value, dtype):
    with np.errstate(over="ignore", invalid="ignore"):
        assert cast_exactly(value, dtype).tobytes() == np.array(value).astype(dtype).tobytes()


@pytest.mark.parametrize(
    ("value", "dtype", "error", "message"),
    [
        (300, "int8", ValueError, "int8 cannot hold 300: it takes whole numbers from -128 to 127"),
        (np.array([1, -1]), "uint8", ValueError, "cannot hold -1"),
        (2.0**63, "int64", ValueError, "cannot hold"),
        *[(value, "int32", ValueError, "whole numbers") for value in (0.5, np.nan, np.inf)],
        (2, "bool", ValueError, "from 0 to 1"),
        (1j, "float32", ValueError, "imaginary"),
        (1e4, "float8_e4m3fn", ValueError, "no infinity"),
        ([[1], [2, 3]], "int8", ValueError, "differ in length"),
        *[(value, "float32", TypeError, "give a number") for value in ("1", None, np.timedelta64(1, "ns"))],
    ],
)
def test_values_that_would_change_are_refused(value, dtype, error, message):
    with pytest.raises(error, match=message):
        cast_exactly(value, dtype)


def test_fill_takes_shapes_and_values_as_tensors_and_keeps_a_nans_bits():
    nan = np.uint32([0x7F801234]).view(np.float32)
    assert ops.fill_constant(np.int32([2, 1]), nan, 5).view(np.uint32).tolist() == [[0x7F801234]] * 2


@pytest.mark.parametrize(
    ("shape", "value", "error", "message"),
    [([2.0], 0, TypeError, "extent of shape"), (None, 0, TypeError, "extent"), (2, [1, 2], ValueError, "one number")],
)
def test_fill_refuses_bad_shapes_and_several_values(shape, value, error, message):
    with pytest.raises(error, match=message):
        ops.fill_constant(shape, value)
