"""Columns that know their pad value and their special tokens, and columns that are padded twice."""

import base64

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beam_tensor.chunks import marks
from beam_tensor.chunks.chunk import Chunk, Numbering
from beam_tensor.errors import TensorError
from beam_tensor.steps.batch import BatchStep
from beam_tensor.steps.bucket.step import BucketStep
from beam_tensor.steps.compute import ComputeStep
from beam_tensor.steps.new_column.fill import FillStep
from beam_tensor.steps.pack.step import PackStep
from beam_tensor.steps.pad.step import PadStep
from beam_tensor.steps.select import SelectStep
from beam_tensor.steps.slice import SliceStep
from beam_tensor.steps.slide import SlideStep
from beam_tensor.steps.unpad import UnpadStep
from tests.without_beam import run_step

CLS, SEP = 101, 102
MARKS = {
    "ids": {marks.PAD_ID: "1", marks.OPENING_IDS: f"{CLS}", marks.CLOSING_IDS: f"{SEP}"},
    "targets": {marks.LABELS: "true"},
}


def through(columns, *steps):
    table = pa.table(columns)
    table = table.cast(pa.schema(field.with_metadata(MARKS.get(field.name, {})) for field in table.schema))
    chunks = [Chunk(table, numbering=Numbering("here", len(table), 1))]
    for step in steps:
        chunks = run_step(step, chunks)
    return pa.concat_tables(chunk.table for chunk in chunks).to_pydict()


@pytest.mark.parametrize(
    ("name", "type", "value"),
    [("ids", "int32", 1), ("targets", "int32", -100), ("labels", "int8", -100), ("labels", "uint8", 0), ("x", "i4", 0)],
)
def test_a_column_pads_with_its_own_value_unless_one_is_given(name, type, value):
    columns = {name: pa.array([[7]], pa.list_(pa.type_for_alias(type)))}
    assert through(columns, PadStep(name, 2), BatchStep(2, "pad"))[name] == [[7, value], [value, value]]
    assert through(columns, PadStep(name, 2, value=0), BatchStep(2, "pad"))[name] == [[7, 0], [0, 0]]
    assert through(columns, PackStep(name, 2, first_value=8), BatchStep(2, "pad"))[name] == [[8, value], [value] * 2]


def test_filler_rows_of_labels_that_were_padded_elsewhere_have_no_loss():
    labels = pa.array([[7, -100]], pa.list_(pa.int64(), 2))
    assert through({"labels": labels}, BatchStep(2, "pad"))["labels"] == [[7, -100], [-100, -100]]


def test_the_pad_value_survives_other_steps():
    steps = [SliceStep("ids", 1), SlideStep("ids", 2), PadStep("ids", 2), UnpadStep("ids"), SelectStep({"x": "ids"})]
    assert through({"ids": [[5, 6, 7]]}, *steps, PadStep("x", 3))["x"] == [[6, 7, 1]]


@pytest.mark.parametrize("strategy", ["best_fit", "concat"])
def test_packed_labels_make_no_loss_across_a_boundary(strategy):
    columns = {"ids": [[5, 6], [7, 8]], "targets": [[5, 6], [7, 8]]}
    packed = through(columns, PackStep(list(columns), 5, strategy=strategy))
    assert (packed["ids"], packed["targets"]) == ([[5, 6, 7, 8, 1]], [[-100, 6, -100, 8, -100]])
    shifted = PackStep(list(columns), 5, first_value={"targets": None}, strategy=strategy)
    assert through(columns, shifted)["targets"] == [[5, 6, 7, 8, -100]]


@given(
    st.lists(st.tuples(st.integers(1, 6), st.booleans()), min_size=1, max_size=5),
    st.integers(2, 6),
    st.sampled_from(["start", "end"]),
    st.sampled_from(["pad", "pack", "bucket"]),
)
def test_truncation_keeps_special_tokens_and_parallel_columns_follow(texts, width, keep, kind):
    rows = [[CLS, *range(2, 2 + n), SEP] if is_whole else [*range(2, 2 + n)] for n, is_whole in texts]
    columns, options = {"ids": rows, "x": [[-id for id in row] for row in rows]}, {"overflow": "truncate", "keep": keep}
    if kind == "pad":
        steps = [PadStep(["x", "ids"], width, **options), UnpadStep(["x", "ids"])]
    elif kind == "pack":
        steps = [PackStep(["x", "ids"], width, within=1, **options), UnpadStep(["x", "ids"])]
    else:
        steps = [BucketStep(["x", "ids"], [width], size=9, seed=0, measure="max", **options)]

    def cut(row):
        if row[0] != CLS:
            return row[:width] if keep == "start" else row[-width:]
        text = row[1:-1]
        return [CLS, *(text[: width - 2] if keep == "start" else text[max(0, len(text) - width + 2) :]), SEP]

    result = through(columns, *steps)
    assert result["ids"] == list(map(cut, rows))
    assert result["x"] == [[-id for id in row] for row in result["ids"]]


def test_each_inner_list_keeps_its_special_tokens():
    padded = through({"ids": [[[CLS, 5, 6, SEP], [CLS, SEP]]]}, PadStep("ids", [2, 3], overflow="truncate"))
    assert padded["ids"] == [[[CLS, 5, SEP], [CLS, SEP, 1]]]


def test_a_cut_that_cannot_keep_special_tokens_stops():
    columns = {"ids": [[CLS, 5, 6, SEP]]}
    for step in (SliceStep("ids", stop=3), SliceStep("ids", start=-3)):
        with pytest.raises(TensorError, match="Tokenize's `max_length`"):
            through(columns, step)
    with pytest.raises(TensorError, match="do not fit length 1"):
        through(columns, PadStep("ids", 1, overflow="truncate"))
    assert through(columns, SliceStep("ids", stop=4), SliceStep("ids", stop=-1))["ids"] == [[CLS, 5, 6]]


@pytest.mark.parametrize("between", [[], [SelectStep({"x": "x", "n": "x_length", "mask": "mask", "at": "at"})]])
@pytest.mark.parametrize("options", [{"length": 4}, {"length": 3, "side": "left"}, {"length": 1, "overflow": "split"}])
def test_padding_again_makes_the_mask_and_positions_again_and_keeps_the_value(between, options):
    columns, first = {"x": [[7, 8], [9]]}, {"value": -1, "mask_column": "mask", "position_column": "at"}
    again = through(columns, PadStep("x", 3, **first), *between, PadStep("x", **options))
    assert again == through(columns, PadStep("x", **first, **options))


def test_padding_again_leaves_the_masks_of_other_columns():
    steps = [PadStep("x", 2, mask_column="a"), PadStep("y", 2, mask_column="b"), UnpadStep("x"), PadStep("x", 3)]
    result = through({"x": [[7]], "y": [[8, 9]]}, *steps)
    assert (result["a"], result["b"]) == ([[1, 0, 0]], [[1, 1]])


def test_a_stored_mask_that_does_not_name_its_column_is_made_again():
    (chunk,) = run_step(PadStep("x", 2, mask_column="mask"), [Chunk(pa.table({"x": [[7]]}))])
    schema = pa.schema(marks.with_marks(field, {marks.SHAPED_BY: None}) for field in chunk.table.schema)
    (again,) = run_step(PadStep("x", 3, side="left"), [Chunk(pa.table(chunk.table.columns, schema=schema))])
    assert again.table["mask"].to_pylist() == [[0, 0, 1]]


def test_values_in_the_shape_of_the_old_padding_must_be_padded_again_too():
    steps = [PadStep("x", 2), FillStep("weight", 1, like="x")]
    with pytest.raises(TensorError, match=r"'weight' has the shape .* Add it to `columns`"):
        through({"x": [[7]]}, *steps, PadStep("x", 2, side="left"))
    assert through({"x": [[7]]}, *steps, PadStep(["x", "weight"], 2, side="left"))["weight"] == [[0, 1]]


def test_a_pad_value_holds_after_its_column_is_widened_and_in_outputs_that_stored_no_type():
    value = pa.array([-100], pa.int32())
    assert marks.decode_value(marks.encode_value(value), pa.int64()).equals(pa.array([-100]))
    alone = base64.b64encode(pa.record_batch([value], ["value"]).serialize()).decode()
    assert marks.decode_value(alone, pa.int32()).equals(value)


@pytest.mark.parametrize("text", ["targets[:1]", "list_filter(targets, lambda t: t < 8)", "([7] || targets)[:1]"])
def test_an_expression_that_picks_items_keeps_their_pad_value(text):
    step = ComputeStep({"x": text, "y": "[len(targets)]", "targets": "[t + 1 FOR t IN targets]"})
    result = through({"targets": [[7, 8]]}, step, PadStep(["x", "y"], 2), PadStep("targets", 3))
    assert (result["x"], result["y"], result["targets"]) == ([[7, -100]], [[2, 0]], [[8, 9, -100]])
