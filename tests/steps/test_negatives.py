import re
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from beam_tensor.errors import RowError, TensorError
from beam_tensor.kernels.negatives import draw_outside
from beam_tensor.steps import negatives as module
from beam_tensor.steps.negatives import NegativesStep
from tests.fitting import applied, chunk_of, leaves

IDS = st.none() | st.integers(0, 12)
VOCABULARY = pa.table({"value": list("abcde"), "id": [3, 4, 6, 7, 20], "count": [81, 16, 16, 1, 0]})


def drawn(table, start=0, **arguments):
    result = NegativesStep("n", **{"of": "x", "seed": 7} | arguments)(chunk_of(table, start)).table
    result.validate(full=True)
    return result["n"].to_pylist()


def test_only_ids_outside_the_history_are_drawn():
    assert [sorted(ids) for ids in drawn({"x": [[1, 2, 3]] * 50}, count=2, ids=[1, 6])] == [[4, 5]] * 50


def test_a_seed_keeps_its_output():
    assert drawn({"x": [[1, 2, 3], [5]]}, ids=[0, 1000]) == [[244, 572, 165], [21]]
    step = NegativesStep("n", "x", power=0.75, seed=7)
    assert applied(step, VOCABULARY, {"x": [[4] * 8]})["n"].to_pylist() == [[3, 6, 6, 6, 3, 3, 6, 6]]
    assert drawn({"x": [[1, 2, 3]]}, ids=[0, 1000], count=3) == [[244, 572, 165]]


@given(st.lists(st.lists(st.integers(0, 11), min_size=6, max_size=6), min_size=1, max_size=8), st.data())
def test_a_count_gives_distinct_ids_and_only_repeats_are_drawn_again(rows, data):
    table, cut = pa.table({"x": rows}), data.draw(st.integers(1, len(rows)))
    result = drawn(table, ids=[0, 12], count=6)

    for held, ids, independent in zip(rows, result, drawn(table, ids=[0, 12]), strict=True):
        assert len(set(ids) & set(range(12)) - set(held)) == 6
        assert all(ids[at] == id for at, id in enumerate(independent) if id not in independent[:at])
    assert drawn(table[:cut], ids=[0, 12], count=6) + drawn(table[cut:], cut, ids=[0, 12], count=6) == result


def test_distinct_draws_are_those_of_sampling_without_replacement():
    step = NegativesStep("n", "x", count=2, power=0.75, seed=1)
    pairs, counts = np.unique(
        applied(step, VOCABULARY, {"x": [4] * 20_000})["n"].to_pylist(), axis=0, return_counts=True
    )
    weights = {3: 27, 6: 8, 7: 1}
    expected = [20_000 * weights[first] / 36 * weights[second] / (36 - weights[first]) for first, second in pairs]
    assert chisquare(counts, expected).pvalue > 0.001


def test_a_row_that_leaves_fewer_ids_than_the_count_is_named():
    with pytest.raises(RowError, match="leaves fewer than 3 of the 5 ids") as caught:
        drawn({"x": [[1], [1, 2, 3]]}, count=3, ids=[1, 6])
    assert caught.value.row == 1


@pytest.mark.parametrize("count", [None, 5])
def test_with_a_key_a_row_keeps_its_draws_when_others_are_added(count):
    arguments = {"ids": [0, 1000], "count": count, "key": "user"}
    few = drawn({"user": [7, 8], "x": [[1, 2]] * 2}, **arguments)
    more = drawn({"user": ["9", "8", "007", "7"], "x": [[1, 2]] * 4}, start=50, **arguments)

    assert few == [more[3], more[1]]
    assert len(set(map(tuple, more))) == 4
    assert drawn({"user": [7, 8], "x": [[1, 2]] * 2}, seed=8, **arguments) != few


@given(st.lists(st.integers(1, 5), min_size=2, max_size=8), st.data())
def test_the_words_cover_each_candidate_that_is_left_as_often_as_its_weight(weights, data):
    excluded = sorted(data.draw(st.lists(st.integers(0, len(weights) - 1), max_size=len(weights) - 1)))
    expected = [place for place, weight in enumerate(weights) if place not in excluded for _ in range(weight)]
    edges, out = np.array([0, *accumulate(weights)]), np.empty(len(expected), np.int64)
    row = np.array(excluded, np.int64), np.array([0, len(excluded)]), np.array([len(out)])

    assert draw_outside(edges, sum(weights), *row, np.arange(len(out), dtype=np.uint64), out) == -1
    assert out.tolist() == expected


@given(st.lists(st.tuples(st.none() | st.lists(IDS, max_size=6), IDS), min_size=1, max_size=12), st.data())
def test_each_item_gets_one_that_its_row_lacks_however_rows_are_cut(rows, data):
    x, y = zip(*rows, strict=True)
    table = pa.table({"x": pa.array(x, pa.list_(pa.int16())), "y": pa.array(y, pa.uint8())})
    arguments, cut = {"of": ["x", "y"], "ids": [2, 11]}, data.draw(st.integers(0, len(rows)))
    result = drawn(table, **arguments)

    for (items, target), negatives in zip(rows, result, strict=True):
        assert (negatives and len(negatives)) == (items and len(items))
        assert set(negatives or []) <= set(range(2, 11)) - {*(items or []), target}
    assert drawn(table[:cut], **arguments) + drawn(table[cut:], cut, **arguments) == result


def test_blocks_change_nothing(monkeypatch):
    table = {"x": [list(range(row % 9)) for row in range(50)]}
    whole = drawn(table, ids=[0, 20])
    monkeypatch.setattr(module, "_BLOCK", 5)

    assert drawn(table, ids=[0, 20]) == whole
    assert drawn(table, ids=[0, 20], seed=8) != whole


@pytest.mark.parametrize(("power", "weights"), [(0, {3: 1, 6: 1, 7: 1, 20: 1}), (0.75, {3: 27, 6: 8, 7: 1})])
def test_frequency_goes_by_the_power(power, weights):
    step = NegativesStep("n", "x", power=power, seed=1)
    result = applied(step, VOCABULARY, {"x": [[0, 1, 2, 4, 5]] * 4000})["n"]
    ids, counts = np.unique(leaves(result.to_pylist()), return_counts=True)

    assert ids.tolist() == list(weights)
    assert chisquare(counts, np.array([*weights.values()]) * 20_000 / sum(weights.values())).pvalue > 0.01


def test_shapes_and_types():
    def type_of(x, **arguments):
        return NegativesStep("n", "x", **arguments)(chunk_of({"x": x})).table.field("n").type

    assert type_of([1], ids=[0, 2**31]) == pa.int32()
    assert type_of([[[1]]], ids=[0, 2**31 + 1]) == pa.list_(pa.list_(pa.int64()))
    assert type_of([[1]], ids=[0, 9], count=3) == pa.list_(pa.field("item", pa.int32(), nullable=False), 3)


def test_a_row_that_leaves_nothing_to_draw_is_named():
    with pytest.raises(RowError, match=r"holds all 2 ids that could be drawn \(row 1\)"):
        drawn({"x": [[1], [2, 1, 2]]}, ids=[1, 3])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"ids": 5}, "ids must be [low, high]"),
        ({"ids": [5, 5]}, "the high end of ids must be a whole number from 6"),
        ({"ids": [0, 2**50]}, "at most 2**44"),
        ({"ids": [0, 5], "power": 1}, "drawn uniformly"),
        ({"power": -1}, "power must be a number from 0 up"),
        ({"ids": [0, 5], "count": 0}, "count must be a whole number from 1"),
        ({"ids": [0, 5], "of": "text"}, "holds string, not ids"),
        ({"ids": [0, 5], "of": "y"}, "there is no column 'y'"),
    ],
)
def test_arguments_are_checked(arguments, message):
    with pytest.raises(TensorError, match=re.escape(message)):
        drawn({"x": [1], "text": ["a"]}, **arguments)
