"""Splits by count, by last events and by time, each against plain Python."""

from datetime import UTC, date, datetime

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beam_tensor.errors import TensorError
from beam_tensor.steps.split.step import SplitStep
from tests.in_chunks import run_in_chunks
from tests.planning import plan_of

EVENTS = st.lists(st.tuples(st.none() | st.integers(0, 4), st.integers(-3, 8)), max_size=30)
ROWS_EACH = st.integers(2, 12)
NAMES = ["train", "valid", "test"]
quickly = settings(max_examples=40, deadline=None)


def table_of(events):
    schema = pa.schema(dict.fromkeys(["id", "user", "time"], pa.int64()))
    return pa.Table.from_pylist([{"id": at, "user": u, "time": t} for at, (u, t) in enumerate(events)], schema)


def splits_of(rows, sides, scored_column=None, by=None):
    """Return the splits of rows whose sides are known."""
    if scored_column is None:
        return {name: [row for row in rows if sides[row["id"]] == side] for side, name in enumerate(NAMES)}
    splits = {}
    for side, name in enumerate(NAMES):
        users = {row["user"] for row in rows if sides[row["id"]] == side or not by}
        context = [row for row in rows if sides[row["id"]] <= side and row["user"] in users]
        splits[name] = [row | {scored_column: sides[row["id"]] == side} for row in context]
    return splits


def ids(splits):
    return {name: [row["id"] for row in rows] for name, rows in splits.items()}


@quickly
@given(EVENTS, ROWS_EACH, st.integers(1, 2), st.integers(1, 2), st.sampled_from([None, "scored"]))
def test_the_last_events_of_each_key_that_is_long_enough_are_held_out(events, rows_each, valid, test, scored):
    rows, sides = table_of(events).to_pylist(), [0] * len(events)
    for user in {row["user"] for row in rows}:
        history = sorted((row for row in rows if row["user"] == user), key=lambda row: row["time"])
        if len(history) > valid + test:
            for row, side in zip(history[-valid - test :], [1] * valid + [2] * test, strict=True):
                sides[row["id"]] = side
    step = SplitStep("user", order_by="time", last={"valid": valid, "test": test}, scored_column=scored)

    assert run_in_chunks(step, table_of(events), rows_each) == splits_of(rows, sides, scored, "user")


@quickly
@given(EVENTS, ROWS_EACH, st.sampled_from([(None, None), ("scored", None), ("scored", "user")]))
def test_each_split_begins_at_its_time(events, rows_each, context):
    step = SplitStep(context[1], order_by="time", at={"test": 5, "valid": 1.5}, scored_column=context[0])
    sides = [(time >= 1.5) + (time >= 5) for _, time in events]

    assert run_in_chunks(step, table_of(events), rows_each) == splits_of(table_of(events).to_pylist(), sides, *context)


@quickly
@given(EVENTS, ROWS_EACH)
def test_shares_of_time_keep_equal_times_together_or_stop(events, rows_each):
    step = SplitStep(order_by="time", fractions={"train": 0.5, "valid": 0.25, "test": 0.25})
    times = [*sorted(time for _, time in events), float("inf")]
    first, second = round(0.5 * len(events)), round(0.75 * len(events))
    if (first and times[0] == times[first]) or (first < second and times[first] == times[second]):
        with pytest.raises(TensorError, match="would get none"):
            run_in_chunks(step, table_of(events), rows_each)
        return
    sides = [(time >= times[first]) + (time >= times[second]) for _, time in events]
    assert run_in_chunks(step, table_of(events), rows_each) == splits_of(table_of(events).to_pylist(), sides)


@pytest.mark.parametrize("by", ["user", None])
def test_sizes_are_exact_however_rows_are_cut(by):
    table, sizes = table_of([(row * 7 % 20, 0) for row in range(60)]), {"valid": 3, "test": 5}
    splits = run_in_chunks(SplitStep(by, sizes=sizes), table, 7)

    counts = {name: len({row[by or "id"] for row in rows}) for name, rows in splits.items()}
    assert counts == {"train": 12 if by else 52, **sizes}
    assert sorted(id for each in ids(splits).values() for id in each) == list(range(60))
    assert run_in_chunks(SplitStep(by, sizes={"test": 5, "valid": 3}), table, 60) == splits
    assert run_in_chunks(SplitStep(by, sizes=sizes, seed=1), table, 60) != splits


def test_sizes_that_the_data_cannot_fill_stop_the_job():
    with pytest.raises(TensorError, match="add up to 3, but there are only 2 keys"):
        run_in_chunks(SplitStep("user", sizes={"test": 3}), {"user": [1, 2, 1, 2]})


@pytest.mark.parametrize(
    ("last", "expected"),
    [({"test": 1, "valid": 1}, {"valid": [1], "test": [2]}), ({"b": 1, "a": 1}, {"b": [1], "a": [2]})],
)
def test_the_usual_names_have_their_usual_order_and_others_go_as_written(last, expected):
    splits = run_in_chunks(SplitStep("user", order_by="time", last=last), table_of([(1, 0)] * 3))
    assert ids(splits) == {"train": [0], **expected}


DAYS = [datetime(2024, 4, 30), datetime(2024, 5, 1), datetime(2024, 5, 2)]


@pytest.mark.parametrize("start", ["2024-05-01", "2024-04-30 00:00:00.5", date(2024, 5, 1), DAYS[1]])
@pytest.mark.parametrize(
    "times",
    [
        pa.array(DAYS, pa.timestamp("s")),
        pa.array(DAYS, pa.timestamp("ns", "UTC")),
        pa.array([day.date() for day in DAYS]),
        pa.array(["2024-04-30", "2024-04-30T23:00:00-01:00", "2024-05-02 00:00:00 UTC"]),
    ],
    ids=lambda times: str(times.type),
)
def test_times_are_compared_in_any_type(times, start):
    splits = run_in_chunks(SplitStep(order_by="time", at={"test": start}), {"id": range(3), "time": times})
    assert ids(splits) == {"train": [0], "test": [1, 2]}


def test_a_time_in_a_zone_needs_an_offset():
    table = {"id": range(3), "time": pa.array([day.replace(tzinfo=UTC) for day in DAYS], pa.timestamp("s", "+09:00"))}
    with pytest.raises(TensorError, match="an offset"):
        run_in_chunks(SplitStep(order_by="time", at={"test": "2024-05-01"}), table)
    splits = run_in_chunks(SplitStep(order_by="time", at={"test": "2024-05-01T09:00+09:00"}), table)
    assert ids(splits) == {"train": [0], "test": [1, 2]}


@pytest.mark.parametrize(
    "arguments",
    [{"by": "user", "last": {"test": 1}}, {"at": {"test": "2024-10-01"}}, {"fractions": {"a": 0.5, "b": 0.5}}],
)
@pytest.mark.parametrize(
    ("times", "message"),
    [(["9/30/2024", "10/1/2024"], "`types`"), (["9", "10"], "`types`"), ([DAYS[0], None], "has no place")],
)
def test_times_whose_order_is_not_known_stop_the_job(arguments, times, message):
    with pytest.raises(TensorError, match=message):
        run_in_chunks(SplitStep(order_by="time", **arguments), {"user": [1, 1], "time": times}, 1)


@pytest.mark.parametrize(
    ("times", "start", "message"),
    [([1714521600], "2024-05-01", "`types`"), (DAYS, 5, "holds no numbers"), (DAYS, "2024-05-01T00:00Z", "no zone")],
)
def test_a_start_of_another_kind_than_the_column_is_refused(times, start, message):
    with pytest.raises(TensorError, match=message):
        run_in_chunks(SplitStep(order_by="time", at={"test": start}), {"time": times})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"by": "user"}, "exactly one of"),
        ({"fractions": {"a": 1}}, "needs `by`"),
        ({"by": "user", "last": {"test": 1}}, "needs `order_by`"),
        ({"order_by": "time", "last": {"test": 1}}, "needs `by`"),
        ({"sizes": {"test": 1}, "scored_column": "s"}, "needs `order_by`"),
        ({"sizes": {"train": 1}}, "gets the rows that are left"),
        ({"sizes": {"test": 0.1}}, "whole number"),
        ({"by": "user", "order_by": "time", "fractions": {"a": 1}}, "`by` has no effect"),
        ({"order_by": "time", "at": {"test": "5/1/2024"}}, "ISO time"),
        ({"order_by": "time", "at": {"valid": 1, "test": 1}}, "same time"),
        ({"order_by": "time", "at": {"valid": 1, "test": "2024-05-01"}}, "only numbers"),
    ],
)
def test_arguments_are_checked(arguments, message):
    with pytest.raises(TensorError, match=message):
        SplitStep(**arguments)


def halves(**more):
    return {"split": {"by": "id", "fractions": {"train": 0.5, "test": 0.5}, **more}}


def test_a_second_split_by_the_same_hash_is_refused_until_it_has_another_seed():
    with pytest.raises(TensorError, match="another `seed`"):
        plan_of([halves(), {"shuffle": {"seed": 1}}, halves()])
    assert len(plan_of([halves(), halves(seed=1)]).outputs) == len(plan_of([halves(), halves(by="a")]).outputs) == 4


def test_a_fit_on_all_rows_before_a_split_is_refused_and_each_mend_works():
    with pytest.raises(TensorError, match=r'fit_on="train".*fit_on="all"'):
        plan_of([{"vocabulary": {"columns": "a"}}, halves()])
    for steps in (
        [{"vocabulary": {"columns": "a", "fit_on": "all"}}, halves()],
        [halves(), {"vocabulary": {"columns": "a", "fit_on": "train"}}],
        [{"vocabulary": {"columns": "a", "where": "b < 0"}}, halves()],
        [{"k_core": {"min_counts": {"a": 2}}}, halves()],
    ):
        assert len(plan_of(steps).outputs) == 2
