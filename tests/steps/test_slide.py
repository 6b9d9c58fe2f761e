import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beam_tensor.arrow.conform import plain_table
from beam_tensor.arrow.schemas import is_ragged
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.facts import Facts
from beam_tensor.errors import RowError, TensorError
from beam_tensor.steps.slide import SlideStep
from tests.layouts import arrays
from tests.stages import apply_steps

ANCHORS = st.sampled_from(["start", "end"])


def windows(items, length, stride, anchor):
    if not items:
        return [items]
    if anchor == "end":
        return [window[::-1] for window in windows(items[::-1], length, stride, "start")][::-1]
    found = []
    for start in range(0, len(items), stride):
        found.append(items[start : start + length])
        if start + length >= len(items):
            break
    return found


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ((4, 2, "start"), [[1, 2, 3, 4], [3, 4, 5, 6], [5, 6, 7]]),
        ((4, 2), [[1, 2, 3], [2, 3, 4, 5], [4, 5, 6, 7]]),
        ((3,), [[1], [2, 3, 4], [5, 6, 7]]),
        ((2, 4, "start"), [[1, 2], [5, 6]]),
        ((2, 2**63 - 1), [[6, 7]]),
        ((2**63 - 1, 1), [[1, 2, 3, 4, 5, 6, 7]]),
    ],
)
def test_seven_items(arguments, expected):
    assert apply_steps({"x": [[1, 2, 3, 4, 5, 6, 7]]}, SlideStep("x", *arguments))[0]["x"].to_pylist() == expected


@given(
    st.lists(st.integers(0, 12) | st.integers(250, 1600), max_size=5),
    st.integers(1, 5),
    st.integers(1, 6),
    ANCHORS,
    st.sampled_from([3000, 1 << 20]),
)
def test_windows_and_counts_are_those_of_a_plain_model(lengths, length, stride, anchor, chunk_bytes):
    rows = [list(range(size)) for size in lengths]
    lists = pa.array(rows, pa.list_(pa.int16()))
    tags = pa.array([[index, index] for index in range(len(rows))], pa.list_(pa.int8()))
    step = SlideStep(["x", "y"], length, stride, anchor)
    result, counts = apply_steps({"x": lists, "tags": tags, "y": lists}, step, chunk_bytes=chunk_bytes)

    cut = [windows(row, length, stride, anchor) for row in rows]
    assert result.to_pylist() == [{"x": w, "tags": [i, i], "y": w} for i, row in enumerate(cut) for w in row]
    lost = [len(row) - len({item for window in each for item in window}) for row, each in zip(rows, cut, strict=True)]
    assert (counts["truncated", "x"], counts["truncated"]) == (sum(lost), sum(map(bool, lost)))
    assert counts["added"] == len(result) - len(rows) == counts["repeated", "tags"] / 2
    assert not counts["truncated_again"]


@given(arrays(5).filter(lambda array: is_ragged(array.type)), st.integers(1, 2), st.integers(1, 3), ANCHORS)
def test_any_list_keeps_its_type_and_nulls(array, length, stride, anchor):
    table = plain_table(pa.table({"x": array}))
    result, _ = apply_steps(table, SlideStep("x", length, stride, anchor), edges=[2])
    assert result["x"].to_pylist() == [
        w for row in table["x"].to_pylist() for w in windows(row, length, stride, anchor)
    ]
    assert result.schema == table.schema


def test_lists_of_one_size_become_ragged():
    result, counts = apply_steps({"x": pa.array([[1, 2, 3]], pa.list_(pa.int8(), 3))}, SlideStep("x", 2))
    assert (result["x"].to_pylist(), counts["in", "x"]) == ([[1], [2, 3]], 3)


def test_one_long_row_is_never_expanded_at_once():
    spans, slide = SlideStep("x", 500, 1).stages(Facts(), 1 << 20)
    chunk = spans(Chunk(pa.table({"x": [np.arange(1_000_000, dtype=np.int32)]})))
    sizes = slide.output_bytes(chunk)
    assert sizes.sum() > 1.9e9
    assert chunk.table.nbytes < 2e7
    assert sizes.max() < 1e6


def test_a_row_that_is_too_large_to_repeat_is_named():
    with pytest.raises(RowError, match="Select") as caught:
        apply_steps({"x": [[1], [1] * 256], "text": ["", "a" * 3_000_000]}, SlideStep("x", 1))
    assert caught.value.row == 1


def test_unequal_lengths_name_the_row():
    with pytest.raises(RowError, match="'x' and 'y' have 2 and 1 items") as caught:
        apply_steps({"x": [[1], [1, 2]], "y": [[1], [1]]}, SlideStep(["x", "y"], 5))
    assert caught.value.row == 1


@pytest.mark.parametrize("arguments", [(0,), (2, 0), (2, 1, "left")])
def test_bad_arguments(arguments):
    with pytest.raises(TensorError, match="Slide: "):
        SlideStep("x", *arguments)
