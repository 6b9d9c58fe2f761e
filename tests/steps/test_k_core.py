from collections import Counter
from unittest.mock import patch

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beam_tensor.errors import TensorError
from beam_tensor.steps.k_core import peeling
from beam_tensor.steps.k_core.step import KCoreStep
from tests.in_chunks import run_in_chunks

VALUES = st.none() | st.integers(0, 7)


def core_of(rows, min_counts):
    while True:
        counts = Counter((name, row[name]) for row in rows for name in min_counts)
        kept = [row for row in rows if all(counts[name, row[name]] >= least for name, least in min_counts.items())]
        if kept == rows:
            return rows
        rows = kept


def test_dropping_an_item_also_drops_the_user_who_needed_it():
    rows = run_in_chunks(KCoreStep({"user": 2, "item": 2}), {"user": list("aabbcc"), "item": [1, 2, 1, 2, 2, 3]})
    assert [f"{row['user']}{row['item']}" for row in rows] == ["a1", "a2", "b1", "b2"]


@settings(max_examples=80, deadline=None)
@given(
    st.lists(st.fixed_dictionaries({"a": VALUES, "b": VALUES, "c": VALUES}), max_size=40),
    st.dictionaries(st.sampled_from("abc"), st.integers(1, 4), min_size=1),
    st.sampled_from(["int8", "string", "float64"]),
    st.integers(3, 20),
)
def test_the_core_is_that_of_plain_python_when_rows_wait_on_disk(rows, min_counts, type, rows_each):
    table = pa.Table.from_pylist(rows, pa.schema(dict.fromkeys("abc", "int64")))
    table = table.cast(pa.schema({"a": "int64", "b": "int64", "c": type}))
    with patch.object(peeling, "_BLOCK_BYTES", 40):
        assert run_in_chunks(KCoreStep(min_counts), table, rows_each) == core_of(table.to_pylist(), min_counts)


def test_a_chain_is_peeled_to_its_end():
    chain = [(link // 2, (link + 1) // 2) for link in range(1, 200)]
    users, items = zip(*chain[::2], *chain[1::2], (0, 0), (0, 0), strict=True)
    rows = run_in_chunks(KCoreStep({"user": 2, "item": 2}), {"user": users, "item": items}, 50)
    assert rows == [{"user": 0, "item": 0}] * 2


def test_too_many_values_stop_the_job(monkeypatch):
    monkeypatch.setattr(peeling, "MAX_VALUES", 3)
    with pytest.raises(TensorError, match="more than 3 distinct values"):
        run_in_chunks(KCoreStep({"user": 1}), {"user": range(4)})


@pytest.mark.parametrize(
    ("min_counts", "message"),
    [(5, "must map columns"), ({"user": 0}, "whole number"), ({"usr": 1}, "no column"), ({"items": 1}, "holds lists")],
)
def test_mistakes_are_explained(min_counts, message):
    with pytest.raises(TensorError, match=message):
        run_in_chunks(KCoreStep(min_counts), {"user": [1], "items": [[1]]})
