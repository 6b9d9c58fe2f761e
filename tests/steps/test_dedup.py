import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beam_tensor.errors import TensorError
from beam_tensor.steps.dedup import DedupStep
from tests.in_chunks import run_in_chunks


@settings(max_examples=60, deadline=None)
@given(
    st.lists(st.tuples(st.none() | st.integers(0, 4), st.integers(0, 3), st.sampled_from("ab")), max_size=25),
    st.sampled_from([None, ["time"], ["word", "time"]]),
    st.sampled_from(["start", "end"]),
    st.integers(2, 12),
)
def test_the_earliest_or_latest_row_stays_in_its_place(events, order_by, keep, rows_each):
    rows = [{"id": at, "key": key, "time": time, "word": word} for at, (key, time, word) in enumerate(events)]
    ordered = sorted(rows, key=lambda row: [row[name] for name in order_by or []])
    kept = {row["key"]: row for row in (ordered if keep == "end" else ordered[::-1])}
    table = pa.Table.from_pylist(rows, pa.schema({"id": "int64", "key": "int64", "time": "int8", "word": "string"}))

    result = run_in_chunks(DedupStep("key", order_by=order_by, keep=keep), table, rows_each)
    assert result == [row for row in rows if kept[row["key"]] is row]


@pytest.mark.parametrize(("times", "message"), [(["9", "10"], "`types`"), ([1, None], "has no place")])
def test_an_order_that_is_not_the_true_one_stops_the_job(times, message):
    with pytest.raises(TensorError, match=message):
        run_in_chunks(DedupStep("key", order_by="time"), {"key": [1, 1], "time": times}, 2)
