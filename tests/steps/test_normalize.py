import statistics
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from ml_dtypes import bfloat16

from beam_tensor.arrow.bfloat16 import DTYPE
from beam_tensor.errors import RowError, TensorError
from beam_tensor.kernels.moments import SCALE, exact_sums
from beam_tensor.steps.compute import ComputeStep
from beam_tensor.steps.normalize import NormalizeStep
from beam_tensor.steps.vocabulary.step import VocabularyStep
from tests.fitting import applied, chunk_of, fit
from tests.without_beam import pad_table

STEP = NormalizeStep("x")
FLOATS = st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=30)
FRAMES = pa.list_(pa.list_(pa.float32(), 2))


def normalized(column):
    return applied(STEP, fit(STEP, {"x": column}, rows_each=2), {"x": column})["x"]


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False, width=32), max_size=20), st.sampled_from([1, 70_000]))
@example([2.0 - 2.0**-23], 70_000)
def test_sums_of_float32_are_exact(values, times):
    [(total, squares)] = exact_sums(np.tile(np.array(values, np.float32), times)[:, None], None)

    assert Fraction(total, 2**SCALE) == times * sum(map(Fraction, values))
    assert Fraction(squares, 4**SCALE) == times * sum(Fraction(value) ** 2 for value in values)


@given(FLOATS)
def test_sums_are_exact(values):
    [(total, squares)] = exact_sums(np.array(values)[:, None], None)

    assert Fraction(total, 2**SCALE) == sum(map(Fraction, values))
    assert Fraction(squares, 4**SCALE) == sum(Fraction(value) ** 2 for value in values)


@given(FLOATS, st.integers(1, 9))
def test_the_fit_is_the_rounded_truth_however_rows_are_cut(values, rows_each):
    expected = {"mean": statistics.mean(values), "std": statistics.pstdev(values), "count": len(values)}
    assert fit(STEP, {"x": values}, rows_each).to_pylist() == [expected]


def test_a_constant_feature_gives_zeros_and_a_far_one_its_true_spread():
    frames = pa.array([[[0.1, 1e9 - 1], [0.1, 1e9 + 1]]] * 1000, pa.list_(pa.list_(pa.float64(), 2)))
    fitted = fit(STEP, {"x": frames}, rows_each=7)

    assert fitted.to_pydict() == {"mean": [0.1, 1e9], "std": [0, 1], "count": [2000, 2000]}
    assert applied(STEP, fitted, {"x": frames})["x"].to_pylist() == [[[0, -1], [0, 1]]] * 1000


def test_many_features_agree_with_numpy():
    values = np.random.default_rng(0).normal(np.arange(300), 3, (500, 300)).astype(np.float32)
    result = normalized(pa.FixedShapeTensorArray.from_numpy_ndarray(values.reshape(500, 20, 15))[:40])

    assert result.type == pa.fixed_shape_tensor(pa.float32(), [20, 15], permutation=[0, 1])
    wide = values[:40].astype(np.float64)
    expected = (wide - wide.mean(axis=0)) / wide.std(axis=0)
    assert np.allclose(result.chunk(0).to_numpy_ndarray().reshape(40, 300), expected, atol=1e-6)


def test_nulls_are_not_counted_and_stay():
    rows = [[[1, None], None], None, [], [[3, 10], [None, 30]]]
    assert normalized(pa.array(rows, FRAMES)).to_pylist() == [[[-1, None], None], None, [], [[1, -1], [None, 1]]]


@pytest.mark.parametrize(
    ("type", "becomes"),
    [(pa.uint8(), pa.float32()), (pa.int64(), pa.float32()), (pa.float16(),) * 2, (pa.float64(),) * 2],
)
def test_floats_keep_their_type_and_integers_become_float32(type, becomes):
    assert normalized(pa.array([1, None, 5]).cast(type)).chunk(0) == pa.array([-1, None, 1]).cast(becomes)


def test_bfloat16_is_read_as_numbers():
    schema = pa.schema([pa.field("x", pa.uint16(), metadata={DTYPE: "bfloat16"})])
    table = pa.table([np.array([1, 5], bfloat16).view(np.uint16)], schema=schema)
    result = applied(STEP, fit(STEP, table), table)

    assert result.schema.equals(schema, check_metadata=True)
    assert result["x"].to_numpy().view(bfloat16).tolist() == [-1, 1]


@pytest.mark.parametrize("value", [float("nan"), -float("inf")])
def test_a_value_that_would_spoil_the_mean_names_its_row(value):
    table = {"x": pa.array([[[1, 2]], [[3, 4], [5, value]], [[3, 6]]], FRAMES), "n": [0, 1, 2]}
    with pytest.raises(RowError, match=rf"holds {value} \(row 1\)"):
        fit(STEP, table)
    assert fit(NormalizeStep("x", where="n <> 1"), table)["mean"].to_pylist() == [2, 4]


def test_other_shapes_and_types_are_refused():
    with pytest.raises(TensorError, match="has 1 features, but what was fitted has 2"):
        applied(STEP, fit(STEP, {"x": pa.array([[[1, 2]]], FRAMES)}), {"x": [1.0]})
    with pytest.raises(TensorError, match="holds string, not integers or floats"):
        STEP.probe(chunk_of({"x": pa.array([], pa.string())}))


def test_a_feature_that_was_never_counted_stops_at_its_first_value():
    step = NormalizeStep("x", where="x > 9")
    with pytest.raises(TensorError, match=r"no value of 'x' was counted.*`where`"):
        applied(step, fit(step, {"x": [1.5]}), {"x": [1.5]})
    half = {"x": pa.array([[[1, None]]], FRAMES)}
    assert applied(STEP, fit(STEP, half), half)["x"].to_pylist() == [[[0, None]]]
    with pytest.raises(TensorError, match="feature 1"):
        applied(STEP, fit(STEP, half), {"x": pa.array([[[1, 2]]], FRAMES)})


def test_frames_in_plain_lists_need_their_size():
    frames = [[[1.0, 10.0], [3.0, 30.0]]]
    with pytest.raises(TensorError, match="`types`"):
        STEP.probe(chunk_of({"x": pa.array(frames)[:0]}))
    declared = {"x": pa.array(frames, FRAMES)}
    assert applied(STEP, fit(STEP, declared), declared)["x"].to_pylist() == [[[-1, -1], [1, 1]]]


@pytest.mark.parametrize("make", [NormalizeStep, VocabularyStep])
def test_the_lengths_of_a_padded_column_keep_their_values_but_a_copy_may_change(make):
    padded = ComputeStep({"n": "x_length"})(chunk_of(pad_table(pa.table({"x": [[1], [1, 2, 3]]}), "x", 3))).table
    with pytest.raises(TensorError, match=r"'x_length' tells real items from padding.*Compute"):
        fit(make("x_length"), padded)
    result = applied(make("n"), fit(make("n"), padded), padded)
    assert result["n"].to_pylist() == ([-1, 1] if make is NormalizeStep else [3, 4])
