"""A plan gives the same rows, batches, counts and dead letters in memory as on Beam."""

import random

import pyarrow as pa
import pytest

import beam_tensor as bt
from beam_tensor.chunks.summary import summarise
from beam_tensor.job.file import load_job
from beam_tensor.job.planning import plan_job
from beam_tensor.plan.graph import Plan
from beam_tensor.plan.operations.sinks import DeadLetters
from beam_tensor.plan.run_here import run_here
from beam_tensor.plan.settings import Settings
from beam_tensor.storage.outputs.reporting import report_of
from tests.planning import run_steps
from tests.support import ragged_table, read_rows, write_input


def ragged_steps(choose, at):
    """Steps that take and give rows with a ragged `x`, and integers in `id` and `kind`."""
    seed = choose.randrange(99)
    return [
        {"filter": {"where": f"id % {choose.randint(2, 5)} > 0"}},
        {"shuffle": {"seed": seed}},
        {"shuffle": {"seed": seed, "within": choose.randint(2, 9)}},
        {"slide": {"columns": "x", "length": choose.randint(2, 5)}},
        {"slice": {"columns": "x", "start": 1}},
        {"dedup": {"by": choose.choice(["x", "id"])}},
        {"number": {"by": "kind"}},
        {"uniform": {"column": f"u{at}", "seed": seed}},
        {"uniform": {"column": f"u{at}", "like": "x", "seed": {"stream": "tensorflow", "seed": 1, "seed2": seed}}},
        {"rand_perm": {"column": f"p{at}", "seed": seed}},
        {"mix": {"by": "kind", "weights": {0: 1, 1: 2, 2: 1}, "total": 90, "seed": seed}} if not at else "number",
    ]


def last_steps(choose):
    size, overflow = choose.randint(2, 7), choose.choice(["truncate", "drop", "split"])
    batch = {"batch": {"size": size, "remainder": choose.choice(["keep", "drop", "pad"])}}
    group = {"group": {"by": "kind", "order_by": "id", "columns": "id", "min_length": 2, "max_length": size}}
    return choose.choice(
        [
            [{"pad": {"columns": "x", "length": 6, "overflow": overflow}}, batch],
            [{"pack": {"columns": "x", "length": 9, "overflow": overflow, "within": 16}}, batch],
            [{"pack": {"columns": "x", "length": 9, "strategy": "concat"}}],
            [{"bucket": {"column": "x", "boundaries": [3, 7], "size": size, "overflow": overflow, "seed": 1}}],
            [group, batch],
        ]
    )


def random_job(choose):
    steps = [choose.choice(ragged_steps(choose, at)) for at in range(choose.randint(1, 3))]
    steps += [{"vocabulary": {"columns": name, "fit_on": "all"}} for name in ("x", "kind") if choose.random() < 0.4]
    inputs = choose.choice([{"input": "in"}, {"inputs": {"a": "in", "b": {"path": "in", "steps": ["number"]}}}])
    if choose.random() < 0.3:
        steps.append({"split": {"by": "id", "fractions": {"one": 0.5, "two": 0.5}}})
    branches = {"one": last_steps(choose), "two": last_steps(choose)}
    return {**inputs, "steps": steps, "branches": branches, "output": "out", "dead_letters": "dropped"}


@pytest.mark.parametrize("seed", range(16))
def test_random_jobs_agree_with_beam(seed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    choose = random.Random(seed)
    write_input("in", ragged_table(60).append_column("kind", pa.array([row % 3 for row in range(60)])), files=3)
    job = random_job(choose)
    flags = [f"--tensor_chunk_bytes={choose.choice([1500, 10**6])}", "--direct_num_workers=1"]
    manifests = bt.run(job, [*flags, f"--tensor_exchange={choose.choice(['spill', 'shuffle'])}"])

    planned = plan_job(load_job(job), Settings(), "run")
    members = [rows.inputs[0] if rows.op.name == "FromTables" else rows for rows in planned.plan.outputs[0].row_inputs]
    results = run_here(Plan(tuple(members), planned.plan.settings))

    for (folder, manifest), rows in zip(manifests.items(), members, strict=True):
        if isinstance(rows.op, DeadLetters):
            here = [row for table in results[rows].dead_letters for row in table.to_pylist()]
            assert sorted(map(repr, here)) == sorted(map(repr, read_rows(folder)))
            continue
        chunk = results[rows].chunk
        assert chunk.table.to_pylist() == read_rows(folder)
        assert report_of([summarise(chunk)]).model_dump(mode="json") == manifest["report"]
        if chunk.batches is not None and len(chunk):
            sizes = [len(next(iter(batch.values()))) for batch in bt.open_dataset(folder, nulls="mask")]
            assert [end - begin for begin, end in chunk.spans()] == sizes


def test_a_given_table_keeps_its_order_and_is_numbered_after_each_step():
    steps = [{"filter": {"where": "id % 2 = 1"}}, {"shuffle": {"seed": 3}}, {"batch": {"size": 2}}]
    chunk = run_steps(steps, {"id": range(10)})
    assert chunk.table["id"].to_pylist() == [2 * row + 1 for row in bt.ops.randperm(5, seed=3)]
    assert list(chunk.spans()) == [(0, 2), (2, 4), (4, 5)]
