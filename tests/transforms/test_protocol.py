"""The steps of a recommender's protocol together, on Beam and in memory."""

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pytest

import beam_tensor as bt
from beam_tensor.job.file import load_job
from beam_tensor.job.planning import plan_job
from beam_tensor.plan.graph import Plan
from beam_tensor.plan.run_here import run_here
from beam_tensor.plan.settings import Settings
from tests.etl import assert_balanced
from tests.support import collect, read_rows, write_input

CONTEXT = {"by": "user", "order_by": "time", "scored_column": "scored"}
LAST = {"split": {**CONTEXT, "last": {"valid": 1, "test": 1}}}
ENCODE = {"vocabulary": {"columns": "item", "fit_on": "train"}}
HISTORIES = [{"group": {"by": "user", "order_by": "time"}}, {"shift": {"columns": "item", "scored": "scored"}}]


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def in_memory(steps):
    planned = plan_job(load_job({"input": "in", "steps": steps, "output": "out"}), Settings(), "run")
    results = run_here(Plan(tuple(planned.outputs), planned.plan.settings))
    return [results[rows].chunk.table.to_pylist() for rows in planned.outputs]


def test_each_split_scores_only_its_own_events():
    write_input("in", pa.table({"user": [1] * 4, "item": [8, 6, 5, 7], "time": [4, 2, 1, 3]}))
    assert in_memory([LAST, *HISTORIES]) == [
        [{"user": 1, "item": [5], "time": [1], "target": [6]}],
        [{"user": 1, "item": [5, 6], "time": [1, 2], "target": [0, 7]}],
        [{"user": 1, "item": [5, 6, 7], "time": [1, 2, 3], "target": [0, 0, 8]}],
    ]


def test_a_null_item_and_one_seen_only_in_held_out_events_are_never_targets():
    write_input("in", pa.table({"user": [1] * 5, "item": ["a", None, "a", "new", "a"], "time": range(5)}))
    splits = [[(row["item"], row["target"]) for row in rows] for rows in in_memory([LAST, ENCODE, *HISTORIES])]
    assert splits == [[([3, 1], [0, 3])], [], [([3, 1, 3, 2], [0, 0, 0, 3])]]


def test_lists_stay_known_as_one_groups_through_encoding_and_drawing():
    write_input("in", pa.table({"user": [1, 1, 1, 2], "item": list("abcd"), "time": range(4)}))
    draw = {"negatives": {"column": "other", "of": "item", "seed": 1}}
    steps = [HISTORIES[0], {"vocabulary": {"columns": "item"}}, draw, {"shift": {"columns": "item"}}]
    assert in_memory(steps) == [[{"user": 1, "item": [3, 4], "time": [0, 1], "other": [6, 6], "target": [4, 5]}]]


@pytest.mark.parametrize(
    ("exchange", "steps"),
    [
        ("spill", [{"k_core": {"min_counts": {"user": 4, "item": 3}}}, LAST, ENCODE, *HISTORIES]),
        ("shuffle", [{"k_core": {"min_counts": {"user": 4, "item": 3}}}, {"split": {"sizes": {"test": 20}}}]),
        ("spill", [{"split": {**CONTEXT, "order_by": "day", "fractions": {"train": 0.8, "test": 0.2}}}]),
        ("shuffle", [{"dedup": {"by": "item", "order_by": "day", "keep": "end"}}, LAST]),
        ("spill", [{"filter": {"where": "time < 0"}}, {"k_core": {"min_counts": {"user": 5}}}, LAST]),
    ],
)
def test_many_chunks_on_beam_give_what_one_does_in_memory(exchange, steps):
    users, items, times = np.random.default_rng(0).integers([40, 50, 28], size=(240, 3)).T
    days = [f"day 2024-02-{time + 1:02}" if "dedup" in steps[0] else f"2024-02-{time + 1:02}" for time in times]
    write_input("in", pa.table({"user": users, "item": items.astype(str), "time": times, "day": days}), files=3)
    flags = ["--tensor_chunk_bytes=3000", f"--tensor_exchange={exchange}", "--direct_num_workers=1"]
    expected, manifests = in_memory(steps), bt.run({"input": "in", "steps": steps, "output": "out"}, flags)

    assert list(map(read_rows, manifests)) == expected
    assert all(expected) or "filter" in steps[0]
    for manifest in manifests.values():
        assert manifest["report"]["rows_in"] == 240
        assert_balanced(manifest["report"])


def test_a_dead_letter_of_the_core_names_the_column_that_fell_short():
    write_input("in", pa.table({"user": list("aaabbc"), "item": [1, 2, 3, 1, 2, 1]}))
    core = bt.KCore({"user": 2, "item": 2}).with_dead_letters()
    dropped = collect(lambda p: (p | bt.ReadSequences("in") | core).dropped | bt.ToRows())
    assert sorted(dropped, key=lambda row: row["user"]) == [
        {"user": "a", "item": 3, "drop_reason": "its item is left with fewer than 2 rows"},
        {"user": "c", "item": 1, "drop_reason": "its user is left with fewer than 2 rows"},
    ]


@pytest.mark.parametrize(
    "arguments",
    [
        {"by": "user", "order_by": "time", "last": {"test": 1}},
        {"order_by": "time", "fractions": {"train": 0.5, "test": 0.5}},
    ],
)
def test_plain_tables_of_several_types_are_filtered_and_split_as_one(arguments):
    tables = [pa.table({"user": [1, 2, 3], "time": [1, 4, 9]}), pa.table({"user": [1, 2], "time": [3.5, 2.5]})]
    steps = bt.KCore({"user": 2}) | bt.Split(**arguments)
    held_out = collect(lambda p: (p | beam.Create(tables) | steps)["test"] | bt.ToRows())
    assert sorted((row["user"], row["time"]) for row in held_out) == [(1, 3.5), (2, 4)]
