import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beam_tensor import ops

DTYPES = st.sampled_from(["bool", "uint8", "int64", "float16", "bfloat16", "float32", "complex128"])
STEPS = st.sampled_from([(), (1,), (3,), (2, 2), (0,)])


@given(st.lists(st.integers(0, 6), max_size=8), DTYPES, STEPS, st.none() | st.integers(0, 3), st.booleans())
def test_pad_equals_a_row_loop_and_unpad_undoes_it(lengths, dtype, step, extra, strided):
    random = np.random.default_rng(0)
    x = random.integers(0, 100, (2 * sum(lengths), *step)).astype(dtype)
    x = x[::-2] if strided else x[: sum(lengths)]
    padding, offsets = random.integers(0, 100, step).astype(dtype), np.cumsum([0, *lengths])
    width = max(lengths, default=0) + (extra or 0)

    out, length = ops.sequence_pad(x, offsets, padding, -1 if extra is None else width)

    assert (out.shape, out.dtype, length.dtype) == ((len(lengths), width, *step), x.dtype, np.int64)
    for row, start, used in zip(out, offsets, lengths, strict=False):
        assert row.tolist() == x[start : start + used].tolist() + [padding.tolist()] * (width - used)
    values, new_offsets = ops.sequence_unpad(np.asfortranarray(out) if strided else out, length)
    assert (values.shape, values.tobytes(), new_offsets.tolist()) == (x.shape, x.tobytes(), offsets.tolist())


@pytest.mark.parametrize("zero", [0.0, -0.0])
def test_pad_keeps_the_sign_of_a_zero(zero):
    out, _ = ops.sequence_pad([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]], [0, 1, 1, 3], zero)
    blank = [zero, zero]
    assert out.tobytes() == np.array([[[1, 2], blank], [blank, blank], [[3, 4], [5, 6]]]).tobytes()


def test_pad_fills_out_even_if_it_holds_the_offsets_and_the_pad_value():
    out = np.array([[0, 1], [3, 9]])
    result, _ = ops.sequence_pad([5, 6, 7], out.ravel()[:3], out[1, 1:], out=out)
    assert result is out
    assert out.tolist() == [[5, 9], [6, 7]]


def test_pad_refuses_an_out_that_overlaps_x():
    out = np.zeros((2, 2))
    with pytest.raises(ValueError, match="overlap"):
        ops.sequence_pad(out.ravel()[:3], [0, 1, 3], out=out)


@pytest.mark.parametrize(
    ("offsets", "error", "message"),
    [
        ([1, 3], ValueError, "start at 0"),
        ([0, 9, 3], ValueError, r"offsets\[2\] is 3, after 9"),
        ([0, -1, 3], ValueError, "never fall"),
        ([0, 2**63 - 1, -(2**63), -1, 3], ValueError, "never fall"),
        (np.array([0, 2**64 - 1, 3], np.uint64), ValueError, "at most"),
        ([0, 4], ValueError, "end at the number of time steps in x, 3"),
        ([0, 2], ValueError, "end at"),
        ([[0, 3]], ValueError, "one flat list"),
        ([[0, 1], [0, 2, 3]], ValueError, "lists of different lengths"),
        ([0.0, 3.0], TypeError, "integers"),
    ],
)
def test_bad_offsets_are_refused(offsets, error, message):
    with pytest.raises(error, match=message):
        ops.sequence_pad([1, 2, 3], offsets)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ops.sequence_pad(5, [0]), ValueError, "rank 1 or more"),
        (lambda: ops.sequence_pad(np.array([None]), [0, 1]), TypeError, "not a supported numeric type"),
        (lambda: ops.sequence_pad(np.int8([1]), [0, 1], 300), ValueError, "int8 cannot hold 300"),
        (lambda: ops.sequence_pad([1], [0, 1], 0, 2.0), TypeError, "padded_length must be an integer"),
        (lambda: ops.sequence_unpad([1, 2], [1, 1]), ValueError, "rank 2 or more"),
        (lambda: ops.sequence_unpad([[1], [2]], [1, -1]), ValueError, r"length\[1\] is -1"),
        (lambda: ops.sequence_mask([1.5]), TypeError, "integers"),
    ],
)
def test_other_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()


@given(st.sampled_from([(), (0,), (5,), (2, 3)]), st.integers(-2, 9).filter(bool), DTYPES, st.randoms())
def test_mask_equals_a_comparison(shape, maxlen, dtype, random):
    length = np.random.default_rng(random.getrandbits(32)).integers(-2, 7, shape)
    expected = np.arange(maxlen if maxlen > 0 else length.max(initial=0)) < length[..., None]
    mask = ops.sequence_mask(length, maxlen, dtype)
    assert (mask.shape, mask.dtype, mask.tolist()) == (expected.shape, dtype, expected.tolist())
