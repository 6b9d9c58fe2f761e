"""Each kind of column, as the loader gives it."""

import datetime
import decimal

import ml_dtypes
import numpy as np
import pyarrow as pa
import pytest

import beam_tensor as bt
from beam_tensor.arrow.bfloat16 import DTYPE
from beam_tensor.steps.compute import ComputeStep
from beam_tensor.steps.new_column.fill import FillStep
from tests.storage.loader.made import write_steps
from tests.storage.written import FORMATS, write_output
from tests.support import run_job, write_input
from tests.without_beam import pad_table


@pytest.fixture
def load(tmp_path):
    def load(table, format, **arguments):
        return list(bt.open_dataset(write_output(tmp_path, pa.table(table), format, batch=2), **arguments))

    return load


def plain(values):
    return (
        [plain(entry) for entry in values]
        if isinstance(values, np.ndarray) and values.dtype == object
        else (values.tolist() if isinstance(values, np.ndarray) else values)
    )


@pytest.mark.parametrize("format", FORMATS)
def test_tensors_keep_their_shape_and_type(load, format):
    frames = np.arange(24, dtype=np.float16).reshape(4, 2, 3)
    table = pa.table(
        {
            "frames": pa.FixedSizeListArray.from_arrays(pa.FixedSizeListArray.from_arrays(frames.ravel(), 3), 2),
            "image": pa.FixedShapeTensorArray.from_numpy_ndarray(frames),
            "turned": pa.ExtensionArray.from_storage(
                pa.fixed_shape_tensor(pa.float16(), [2, 3], permutation=[1, 0]),
                pa.FixedSizeListArray.from_arrays(frames.ravel(), 6),
            ),
            "flags": pa.array([[True], [False], [False], [True]], pa.list_(pa.bool_(), 1)),
            "at": np.arange(4).astype("datetime64[ms]"),
        }
    )
    weights = np.array([0.5, 1, -2, 3], ml_dtypes.bfloat16)
    field = pa.field("weights", pa.uint16(), metadata={DTYPE: "bfloat16"})
    batch = load(table.append_column(field, [weights.view(np.uint16)]), format)[1]
    expected = {
        "frames": frames[2:],
        "image": frames[2:],
        "turned": frames[2:].transpose(0, 2, 1),
        "flags": np.array([[False], [True]]),
        "at": np.array([2, 3], "datetime64[ms]"),
        "weights": weights[2:],
    }
    assert list(batch) == list(expected)
    for name, values in expected.items():
        np.testing.assert_array_equal(batch[name], values, strict=True)


@pytest.mark.parametrize("format", FORMATS)
def test_widths_by_batch_are_dense_and_other_lists_stay_ragged(load, format):
    table = pa.table({"x": [[1], [2, 3], [], [], [4, 5, 6], [7]], "tags": [[1], [2], [3], [], [4, 5], [6]]})
    table = pad_table(table, "x", mask_column="mask", batches=np.array([0, 2, 4, 6]))
    batches = load(table, format)
    assert [batch["x"].tolist() for batch in batches] == [[[1, 0], [2, 3]], [[], []], [[4, 5, 6], [7, 0, 0]]]
    assert [batch["mask"].shape for batch in load(table, format, columns="mask")] == [(2, 2), (2, 0), (2, 3)]
    assert [(batch["tags"].dtype, batch["tags"].shape) for batch in batches] == [(object, (2,))] * 3
    assert plain(batches[2]["tags"]) == [[4, 5], [6]]


@pytest.mark.parametrize("format", FORMATS)
def test_nested_lists_and_structs_padded_by_batch(load, format):
    table = pa.table({"x": [[[{"a": 1, "b": 0.5}, {"a": 2, "b": 1.5}], []], [[{"a": 3, "b": 2.5}]]]})
    (batch,) = load(pad_table(table, "x", batches=np.array([0, 2])), format)
    assert {name: values.tolist() for name, values in batch.items()} == {
        "x.a": [[[1, 2], [0, 0]], [[3, 0], [0, 0]]],
        "x.b": [[[0.5, 1.5], [0, 0]], [[2.5, 0], [0, 0]]],
        "x_length": [2, 1],
        "x_length_1": [[2, 0], [1, 0]],
    }


@pytest.mark.parametrize("format", ["parquet", "arrow"])
@pytest.mark.parametrize(
    "values",
    [
        pa.array([1, 2, None, 2**63 - 1]),
        pa.array([True, None, False, True]),
        pa.array(["é", None, "", "a"]),
        pa.array([b"\0", None, b"", b"a\0"]),
        pa.array([["a", "b"], ["c", None], ["", ""], ["d", "e"]], pa.list_(pa.string(), 2)),
        pa.array([[1, None], None, [], [2]]),
        pa.array([[[1], None, []], None, [], [[2, 3]]]),
        pa.array([[[1, 2]], [], None, [[3, 4], [5, 6]]], pa.list_(pa.list_(pa.int8(), 2))),
        pa.array([datetime.date(2020, 1, 1), None, None, None]),
        pa.array([decimal.Decimal("1.5"), None, None, decimal.Decimal("2.5")]),
        pa.nulls(4),
    ],
    ids=lambda values: str(values.type),
)
def test_no_value_or_null_changes(load, format, values):
    batches = load({"c": values}, format, nulls="mask")
    assert [row for batch in batches for row in plain(batch["c"])] == values.to_pylist()


@pytest.mark.parametrize("format", ["parquet", "arrow"])
@pytest.mark.parametrize(
    "values",
    [
        pa.array([1, None]),
        pa.array([0.5, None]),
        pa.array([True, None]),
        pa.array([datetime.date(2020, 1, 1), None]),
        pa.array([[1, None], [2]]),
        pa.array([[1, None], [2, 3]], pa.list_(pa.int8(), 2)),
        pa.array([{"n": 1}, {"n": None}]),
    ],
    ids=lambda values: str(values.type),
)
def test_a_null_among_numbers_is_refused(load, format, values):
    with pytest.raises(bt.TensorError, match=r"'c(\.n)?' has nulls.*Fill\(missing_only=True\)"):
        load({"c": values, "id": [0, 1]}, format)
    assert load({"c": values, "id": [0, 1]}, format, columns="id")[0]["id"].tolist() == [0, 1]


def test_nulls_can_be_replaced_as_the_message_says(tmp_path):
    steps = [FillStep("n", -1, missing_only=True), ComputeStep({"x": "[coalesce(item, -1) for item in x]"})]
    batch = bt.open_dataset(write_steps(tmp_path, {"n": [1, None], "x": [[1, None], [2]]}, *steps), batch_size=2)[0]
    assert {name: plain(values) for name, values in batch.items()} == {"n": [1, -1], "x": [[1, -1], [2]]}


def test_a_null_among_objects_is_none(load):
    (batch,) = load({"text": ["a", None], "ragged": [[1], None]}, "arrow")
    assert {name: plain(values) for name, values in batch.items()} == {"text": ["a", None], "ragged": [[1], None]}


def test_null_numbers_are_masked_and_keep_their_type(load):
    table = {
        "x": pa.array([None, [1, None]], pa.list_(pa.int16(), 2)),
        "s": [None, {"n": 1, "t": "a"}],
        "m": pa.array([[("k", 1)], None], pa.map_(pa.string(), pa.int8())),
    }
    (batch,) = load(table, "arrow", nulls="mask")
    assert batch["x"].dtype == np.int16
    assert {name: plain(values) for name, values in batch.items()} == {
        "x": [[None, None], [1, None]],
        "s.n": [None, 1],
        "s.t": [None, "a"],
        "m.key": [["k"], None],
        "m.value": [[1], None],
    }


def test_a_field_never_hides_a_column(load):
    table = {"s": [{"a": 1}], "s.a": [2]}
    with pytest.raises(bt.TensorError, match=r"two arrays would be named 's\.a'"):
        load(table, "arrow")
    assert load(table, "arrow", columns="s.a")[0]["s.a"].tolist() == [2]


def test_packed_rows_keep_one_entry_for_each_segment(tmp_path):
    source = write_input(tmp_path / "in", {"id": [0, 1, 2, 3], "x": [[1, 2], [3, 4], [5, 6], [7, 8]]})
    run_job(source, [bt.Pack("x", 4), bt.Batch(2)], tmp_path / "out", format="safetensors")
    (batch,) = bt.open_dataset(tmp_path / "out")
    assert batch["segment_ids"].tolist() == [[1, 1, 2, 2]] * 2
    assert (batch["id"].dtype, sorted(plain(batch["id"]))) == (object, [[0, 1], [2, 3]])


def test_a_column_made_like_one_padded_by_batch_is_dense_too(tmp_path):
    source = write_input(tmp_path / "in", {"x": [[1], [2, 3], [4], [5]]})
    run_job(source, [bt.Batch(2), bt.Pad("x"), bt.Fill("w", 1, like="x")], tmp_path / "out")
    assert [batch["w"].shape for batch in bt.open_dataset(tmp_path / "out")] == [(2, 2), (2, 1)]
