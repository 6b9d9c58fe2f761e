"""The deterministic operators against what Paddle returned. docs/operators.md explains each difference."""

from decimal import Decimal

import numpy as np
import pytest

from beam_tensor import ops
from tests.reference.recorded import assert_recorded, cases, decode

# Paddle refuses these or crashes.
WIDENED = {"all_empty", "all_empty_auto_length", "rank1_input", "pad_other_dtype", "lod_one_offset", "uint8"}


def pad(case):
    offsets = case["lod"][0] if case["lod"] else []
    return ops.sequence_pad(decode(case["x"]), offsets, decode(case["pad_value"]), case["padded_length"])


@cases("sequence_ops", lambda case: case["op"] == "sequence_pad" and case["tag"] not in WIDENED)
def test_sequence_pad(case):
    result = case["results"][0]
    if result.get("refused"):
        with pytest.raises(ValueError, match=r"^(padded_length|pad_value|offsets) must"):
            pad(case)
    else:
        out, length = pad(case)
        assert_recorded(out, result["out"])
        assert_recorded(length, result["length"])


@cases("sequence_ops", lambda case: case["op"] == "sequence_pad" and case["tag"] in WIDENED)
def test_sequence_pad_takes_what_paddle_needlessly_does_not(case):
    out, length = pad(case)
    values, offsets = ops.sequence_unpad(out, length)
    assert_recorded(values, case["x"])
    assert [offsets.tolist()] == case["lod"]
    assert (out[np.arange(out.shape[1]) >= length[:, None]] == decode(case["pad_value"])).all()


@cases("sequence_ops", lambda case: case["op"] == "sequence_unpad")
def test_sequence_unpad(case):
    x, length, result = decode(case["x"]), decode(case["length"]), case["results"][0]
    if case["tag"] == "length_int32":
        assert np.array_equal(ops.sequence_unpad(x, length)[0], ops.sequence_unpad(x, length.astype("int64"))[0])
    elif result.get("refused"):
        with pytest.raises(ValueError, match=r"^length"):
            ops.sequence_unpad(x, length)
    else:
        values, offsets = ops.sequence_unpad(x, length)
        assert_recorded(values[:, None] if x.ndim == 2 else values, result["out"])
        assert [offsets.tolist()] == result["lod"]


@cases("sequence_ops", lambda case: case["op"] == "sequence_mask")
def test_sequence_mask(case):
    arguments, result = (decode(case["length"]), case["maxlen"], case["dtype"]), case["results"][0]
    if result.get("refused"):
        with pytest.raises(ValueError, match=r"^maxlen"):
            ops.sequence_mask(*arguments)
    else:
        assert_recorded(ops.sequence_mask(*arguments), result["out"])


def fill(case):
    return ops.fill_constant(case["shape"], Decimal(case["str_value"] or case["value"]), case["dtype"])


def fills(numbers):
    return cases("fill_constant", lambda case: int(case["id"][-3:]) in numbers)


@fills([6, 7, 11, 12, 13, 16, 17, 20, 21, 22, *range(24, 32), 33, 37, 38])
def test_fill_constant_equals_paddle_3(case):
    (result,) = (result for result in case["results"] if "paddle 3.3.1" in result["by"])
    assert_recorded(fill(case), result["out"])


@fills([8, 14, 15, 18, 19])
def test_fill_constant_keeps_the_bits_that_paddle_loses(case):
    given = int(case["str_value"]) if case["str_value"] else float(case["value"])
    assert fill(case).tolist() == [given, given] != decode(case["results"][0]["out"]).tolist()


@fills([*range(6), 9, 10, 23, 34, 35, 36, 39])
def test_fill_constant_refuses_a_value_that_paddle_mangles_and_a_negative_extent(case):
    with pytest.raises(ValueError, match="at least 0" if case["tag"] == "negative_extent" else "cannot hold"):
        fill(case)
