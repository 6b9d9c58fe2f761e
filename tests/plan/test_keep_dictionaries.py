"""Text stays encoded only where no step but `Vocabulary` looks at it, and the output does not show it."""

import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import beam_tensor as bt
from beam_tensor.errors import TensorError
from beam_tensor.plan import passes
from beam_tensor.plan.operations.sources import Read
from beam_tensor.storage.inputs import parquet_texts
from tests.fitting import ids_of, saved, vocabulary_of
from tests.planning import job_plan
from tests.support import SMALL_CHUNKS, read_manifest, read_rows

_random = random.Random(0)
ROWS = [
    {"id": id, "a": _random.choice(["x", "y", "", None]), "b": f"b{int(60 ** _random.random())}", "n": id % 7}
    for id in range(600)
]


def vocabulary(columns=("a", "b"), **arguments):
    return {"vocabulary": {"columns": list(columns), "shared": False, **arguments}}


def compute(**columns):
    return {"compute": {"columns": columns}}


@pytest.fixture(autouse=True)
def _input(tmp_path, monkeypatch):
    """The files store their text in different ways, and the last lacks a column."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(parquet_texts, "_LEAST_VALUES", 1)
    (tmp_path / "in").mkdir()
    table = pa.Table.from_pylist(ROWS)
    pq.write_table(table[:200], "in/0.parquet", row_group_size=70)
    pq.write_table(table[200:400], "in/1.parquet", dictionary_pagesize_limit=40, write_batch_size=20)
    pq.write_table(table[400:500], "in/2.parquet", compression="gzip")
    pq.write_table(table[500:].set_column(2, "b", table["b"][500:].dictionary_encode()), "in/3.parquet")
    pq.write_table(pa.table({"id": [600], "b": ["b1"], "n": [0]}), "in/4.parquet")


def job_of(steps, **more):
    return {"input": {"path": "in", "missing_columns": "null"}, "steps": steps, **more}


JOBS = [
    ([vocabulary(min_count=3)], "ab"),
    ([vocabulary(shared=True, max_size=9)], "ab"),
    ([vocabulary("a")], "a"),
    ([compute(n="n + 1"), vocabulary(), {"normalize": {"column": "n"}}, {"shuffle": {"seed": 1}}], "ab"),
    ([compute(size="length(a)"), vocabulary()], "b"),
    ([compute(a="'z'"), vocabulary()], "b"),
    ([{"filter": {"where": "a != 'x' AND id % 3 > 0"}}, vocabulary()], "b"),
    ([vocabulary(where="a = 'x'")], "b"),
    ([vocabulary("b", min_count=9, unknown="drop"), vocabulary("a")], "ab"),
    ([{"hash": {"columns": "a", "buckets": 5}}, vocabulary("b")], "b"),
]


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        *JOBS,
        ([], ""),
        ([vocabulary(unknown="drop")], ""),
        ([{"shuffle": {"seed": 1}}, vocabulary()], ""),
        ([{"select": {"columns": {"a": "b", "b": "a"}}}, vocabulary("a")], ""),
    ],
)
def test_only_columns_that_no_other_step_reads_stay_encoded(steps, expected):
    (read,) = (node.op for node in passes.optimise(job_plan(job_of(steps))).nodes if isinstance(node.op, Read))
    assert read.dictionaries == tuple(expected)


def test_a_column_that_another_branch_writes_is_decoded():
    plan = passes.optimise(job_plan(job_of([], branches={"one": [vocabulary()], "other": []})))
    assert [node.op.dictionaries for node in plan.nodes if isinstance(node.op, Read)] == [()]


@pytest.mark.parametrize("steps", [steps for steps, _ in JOBS])
def test_the_output_is_the_same_without_the_pass(steps, monkeypatch):
    bt.run(job_of(steps, output="encoded"), [SMALL_CHUNKS])
    monkeypatch.setattr(passes, "PASSES", [each for each in passes.PASSES if each is not passes.keep_dictionaries])
    bt.run(job_of(steps, output="plain"), [SMALL_CHUNKS])
    assert read_rows("encoded") == read_rows("plain")
    assert all(read_manifest("encoded")[key] == read_manifest("plain")[key] for key in ("schema", "report"))


@pytest.mark.parametrize("exchange", ["spill", "shuffle"])
def test_ids_are_by_count_when_fitted_and_when_loaded(tmp_path, exchange):
    rows = [*ROWS, {"id": 600, "a": None, "b": "b1", "n": 0}]
    bt.run(job_of([vocabulary(min_count=5)], output="out"), [SMALL_CHUNKS, f"--tensor_exchange={exchange}"])
    bt.run(job_of([vocabulary(load="out/_fitted")], output="again"), [SMALL_CHUNKS])
    for name in "ab":
        expected = vocabulary_of([row[name] for row in rows], min_count=5)
        assert saved(tmp_path / "out", name).to_pylist() == expected
        ids = [ids_of(expected).get(row[name], 2) for row in rows]
        assert [row[name] for row in read_rows("out")] == [row[name] for row in read_rows("again")] == ids


def test_a_value_is_counted_once_across_the_row_groups_of_one_chunk(tmp_path):
    pq.write_table(pa.table({"a": ["y", "x", "y"] * 40}), "groups.parquet", row_group_size=30)
    bt.run({"input": "groups.parquet", "steps": [vocabulary("a", min_count=30)], "output": "out"})
    assert saved(tmp_path / "out", "a").to_pylist() == vocabulary_of(["y", "x", "y"] * 40)


def test_an_unknown_value_is_named():
    with pytest.raises(TensorError, match=r"unknown value 'b\d+'"):
        bt.run(job_of([vocabulary("b", max_size=2, unknown="error")], output="out"))
