import re

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beam_tensor.errors import TensorError
from beam_tensor.steps.vocabulary import step as module
from beam_tensor.steps.vocabulary import table as vocabularies
from beam_tensor.steps.vocabulary.step import VocabularyStep
from tests.fitting import applied, chunk_of, fit, ids_of, leaves, vocabulary_of
from tests.layouts import arrays

WORDS = st.sampled_from([None, "", "a", "b", "B", "é", "a longer word", "a longer wore"])


@pytest.mark.parametrize("counted", ["bacc", "cabc", "ccab"])
def test_ids_rise_by_falling_count_and_then_by_value(counted):
    step = VocabularyStep("x", max_size=2)
    vocabulary = fit(step, {"x": list(counted)}, rows_each=1)

    assert vocabulary.to_pydict() == {"value": ["c", "a"], "id": [3, 4], "count": [2, 1]}
    assert applied(step, vocabulary, {"x": ["c", "a", "b", None]})["x"].to_pylist() == [3, 4, 2, 1]


@given(
    st.lists(st.tuples(WORDS, st.none() | st.lists(WORDS, max_size=4)), max_size=20),
    st.integers(1, 7),
    st.fixed_dictionaries({"min_count": st.integers(1, 3), "max_size": st.none() | st.integers(1, 5)}),
)
def test_columns_share_a_vocabulary_however_they_are_cut(rows, rows_each, limits):
    x, y = (
        pa.array([row[0] for row in rows], pa.large_string()),
        pa.array([row[1] for row in rows], pa.list_(pa.utf8())),
    )
    step = VocabularyStep(["x", "y"], first_id=10, **limits)
    expected = vocabulary_of(leaves([list(row) for row in rows]), first_id=10, **limits)

    vocabulary = fit(step, {"x": x, "y": y}, rows_each)
    assert vocabulary.to_pylist() == expected
    if not expected and any(value is not None for value in leaves([list(row) for row in rows])):
        with pytest.raises(TensorError, match="all would be unknown"):
            applied(step, vocabulary, {"x": x, "y": y})
        return
    ids = ids_of(expected)
    assert applied(step, vocabulary, {"x": x, "y": y}).to_pylist() == [
        {"x": ids.get(one, 2), "y": many and [ids.get(word, 2) for word in many]} for one, many in rows
    ]


@given(arrays(5, kinds=("list", "large", "view", "fixed", "tensor", "dictionary", "runs")))
def test_every_layout_keeps_its_shape_and_decodes_to_its_values(array):
    step, column = VocabularyStep("x"), chunk_of({"x": array}).table["x"]
    vocabulary = fit(step, {"x": array}, rows_each=2)
    values = {1: None} | {row["id"]: row["value"] for row in vocabulary.to_pylist()}

    def decoded(ids):
        return [decoded(id) for id in ids] if isinstance(ids, list) else ids and values[ids]

    encoded = applied(step, vocabulary, {"x": array})["x"].to_pylist()
    if "uuid" not in str(column.type):  # which is saved as its bytes
        assert decoded(encoded) == column.to_pylist()
    assert vocabulary["count"].to_numpy().sum() == sum(value is not None for value in leaves(column.to_pylist()))
    assert step.restore(vocabulary) == vocabulary


def test_a_long_column_is_taken_in_blocks(monkeypatch):
    monkeypatch.setattr(module, "_BLOCK", 7)
    rows = np.random.default_rng(0).integers(9, size=(10, 5)).tolist()
    table, step = {"x": rows, "n": range(10)}, VocabularyStep("x", where="n % 3 = 0")
    expected = vocabulary_of(leaves(rows[::3]))

    assert (vocabulary := fit(step, table)).to_pylist() == expected
    ids = ids_of(expected)
    assert applied(step, vocabulary, table)["x"].to_pylist() == [[ids.get(item, 2) for item in row] for row in rows]


def test_ids_that_pandas_made_floats_are_the_same_values():
    step = VocabularyStep("x")
    vocabulary = fit(step, {"x": pa.array([0, 7, 7], pa.int8())})

    assert applied(step, vocabulary, {"x": [7.0, float("nan"), -0.0, 8.0]})["x"].to_pylist() == [3, 1, 4, 2]


def test_text_is_not_compared_with_numbers():
    step = VocabularyStep("x")
    with pytest.raises(TensorError, match=r"int64 in column 'x' but string in the vocabulary.*`types`"):
        applied(step, fit(step, {"x": ["7"]}), {"x": [7]})
    with pytest.raises(TensorError, match="string in column 'x' but int64 in column 'y'"):
        fit(VocabularyStep(["x", "y"]), {"x": ["7"], "y": [[7]]})
    with pytest.raises(TensorError, match="double in some rows but int64 in others"):
        step.merge([step.summarise(chunk_of({"x": values})) for values in ([1], [1.0])])


def test_extending_keeps_ids_and_adds_up_counts():
    loaded = pa.table({"value": ["b", "gone", "a"], "id": [9, 4, 3], "count": [1, 5, 6]})
    step = VocabularyStep("x", min_count=2, max_size=5, load="saved.parquet", extend=True)

    assert fit(step, {"x": list("bzzzyyxxw")}, rows_each=2, loaded=loaded).to_pydict() == {
        "value": ["a", "gone", "b", "z", "x"],
        "id": [3, 4, 9, 10, 11],
        "count": [6, 5, 2, 3, 2],
    }


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"value": ["a", "a"]}, "the value 'a' twice"),
        ({"value": ["a", None]}, "values is null"),
        ({"id": [3, 3]}, "ids must differ"),
        ({"id": [2, 3]}, "lie from 3"),
        ({"id": [3, 2**31]}, "lie from 3"),
        ({"count": [1, None]}, "count is null"),
    ],
)
def test_an_edited_file_is_checked(change, message):
    with pytest.raises(TensorError, match=message):
        vocabularies.restore(pa.table({"value": ["a", "b"], "id": [3, 4], "count": [1, 1]} | change))


def test_the_limit_applies_to_what_is_kept(monkeypatch):
    monkeypatch.setattr(vocabularies, "MAX_VALUES", 10)
    table = {"x": [*range(30), 5]}

    with pytest.raises(TensorError, match=r"limit of 10 values.*Raise `min_count`, set `max_size`"):
        fit(VocabularyStep("x"), table, mergers=8)
    assert fit(VocabularyStep("x", max_size=10), table).num_rows == 10
    assert fit(VocabularyStep("x", min_count=2), table)["value"].to_pylist() == [5]


def test_ids_must_fit_int32():
    assert fit(VocabularyStep("x", first_id=2**31 - 1), {"x": [1]})["id"].to_pylist() == [2**31 - 1]
    with pytest.raises(TensorError, match="do not fit int32"):
        fit(VocabularyStep("x", first_id=2**31 - 1), {"x": [1, 2]})


@pytest.mark.parametrize("options", [{"min_count": 2}, {"where": "x > 9"}])
def test_an_empty_vocabulary_stops_at_the_first_value(options):
    step = VocabularyStep("x", **options)
    vocabulary = fit(step, {"x": [1]})
    with pytest.raises(TensorError, match=r"no value of 'x' was kept.*`where`"):
        applied(step, vocabulary, {"x": [1]})
    assert applied(step, vocabulary, {"x": pa.nulls(1, pa.int64())})["x"].to_pylist() == [1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"first_id": 1}, "first_id must be a whole number from 3"),
        ({"unknown": "skip"}, "unknown cannot be 'skip'"),
        ({"extend": True}, "Set `load`"),
        ({"load": "a.parquet", "min_count": 5}, "`min_count` has no effect"),
        ({"load": "a.parquet", "where": "x > 1"}, "`where` has no effect"),
        ({"load": 7}, "load must be the path of a file"),
        ({"fit_on": ["train"]}, "fit_on must be a split's name"),
    ],
)
def test_arguments_are_checked(arguments, message):
    with pytest.raises(TensorError, match=re.escape(message)):
        VocabularyStep("x", **arguments)


def test_saved_values_whose_hashes_collide_are_no_repeats():
    values, step = np.arange(400_000) << 20, VocabularyStep("x")
    saved = pa.table({"value": values, "id": 3 + np.arange(len(values)), "count": np.ones(len(values), np.int64)})
    assert step.restore(saved)["value"] == saved["value"]
    values[-1] = 5 << 20
    with pytest.raises(TensorError, match=f"the value {5 << 20} twice"):
        step.restore(saved.set_column(0, "value", pa.array(values)))
