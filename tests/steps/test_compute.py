import pyarrow as pa
import pytest
from hypothesis import given

from beam_tensor.arrow.conform import plain_table
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.errors import RowError, TensorError
from beam_tensor.steps.compute import ComputeStep
from beam_tensor.steps.filter import FilterStep
from beam_tensor.steps.slice import SliceStep
from tests.layouts import arrays
from tests.stages import apply_steps


def test_every_expression_sees_the_row_as_it_came():
    step = ComputeStep({"c": "a + b", "a": "b", "b": "a * 10", "weight": 1.5, "flag": True})
    assert apply_steps({"a": [1], "b": [2]}, step)[0].to_pylist() == [
        {"a": 2, "b": 10, "c": 3, "weight": 1.5, "flag": True}
    ]


@given(arrays(4))
def test_other_columns_and_bare_copies_are_exact(array):
    table = plain_table(pa.table({"x": array, "n": [0, 1, 2, 3]}))
    result, _ = apply_steps(table, ComputeStep({"n": "n + 1", "copy": "x"}), FilterStep("n <> 2"), edges=[1])
    assert result["x"].type == result["copy"].type == table["x"].type
    assert result["x"].to_pylist() == result["copy"].to_pylist() == [table["x"][row].as_py() for row in (0, 2, 3)]


@pytest.mark.parametrize("edges", [(), (1,)])
def test_a_replaced_list_keeps_its_account(edges):
    steps = SliceStep("x", stop=3), ComputeStep({"x": "CASE WHEN len(x) > 1 THEN x[:1] ELSE x || x END", "y": "[1]"})
    _, counts = apply_steps({"x": [[1, 2, 3, 4], [5]]}, *steps, edges=edges)
    assert [counts[fate, "x"] for fate in ("in", "truncated", "dropped", "out")] == [6, 1, 2, 3]
    assert counts["in", "y"] == 2


def test_a_list_replaced_by_a_number_is_used_up():
    result, counts = apply_steps({"x": [[1, 2]]}, ComputeStep({"x": "len(x)"}))
    assert (result.to_pydict(), counts["left_out", ""]) == ({"x": [2]}, 2)


def test_rows_that_grow_much_are_computed_a_few_at_a_time():
    table = pa.table({"n": range(3000)})
    result, _ = apply_steps(table, ComputeStep({"x": "range(n, n + 100)"}), chunk_bytes=100_000)
    assert result["x"].to_pylist() == [list(range(n, n + 100)) for n in range(3000)]
    assert max(len(part) for part in result["x"].chunks) < 150


def test_a_failure_among_the_sampled_rows_still_names_the_first():
    with pytest.raises(RowError) as caught:
        apply_steps({"n": range(1000)}, ComputeStep({"small": "n::TINYINT"}))
    assert caught.value.row == 128


def test_a_filter_counts_rows_and_items():
    result, counts = apply_steps({"x": [[1, 2], [3], None]}, FilterStep("len(x) > 1"))
    assert (result.to_pydict(), counts["dropped"], counts["dropped", "x"]) == ({"x": [[1, 2]]}, 2, 1)


@pytest.mark.parametrize("columns", ["a + 1", {}, {"a": None}, {1: "a"}])
def test_bad_arguments(columns):
    with pytest.raises(TensorError, match="Compute: "):
        ComputeStep(columns)


def test_one_row_that_grows_much_among_many_is_cut_out_of_them():
    table = pa.table({"n": [0] * 100 + [10_000] * 5 + [0] * 10_000})
    result, _ = apply_steps(table, ComputeStep({"x": "range(n)"}), chunk_bytes=100_000)
    assert max(len(part.flatten()) for part in result["x"].chunks) <= 10_000


def test_expressions_that_run_as_one_query_give_what_each_gives_alone():
    chunk = Chunk(pa.table({"a": [1, 2, None], "A": [5, 6, 7], "t": ["1", "x", "3"], "x": [[1], [2, 3], []]}))
    small = {"a": "a * 0.5", "b": "a + 1 -- as it came", "c": "len(x) > 1", "d": "7", "e": "t || 'y'", "f": "x"}
    for columns in (small, small | {"g": '"A" + 1'}):
        together = ComputeStep(columns)(chunk).table
        for name, text in columns.items():
            assert together[name].equals(ComputeStep({name: text})(chunk).table[name])
    with pytest.raises(TensorError, match=r"in `t::INT`.*row 1"):
        ComputeStep({"b": "a + 1", "c": "t::INT"})(chunk)
