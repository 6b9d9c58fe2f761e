"""Jobs that would write something other than what their author meant."""

import os
from pathlib import Path

import apache_beam as beam
import pyarrow.parquet as pq
import pytest

import beam_tensor as bt
from beam_tensor.cli.main import execute
from beam_tensor.job.file import load_job
from beam_tensor.launch.run import build
from tests.planning import job_plan
from tests.support import chain, pipeline, read_manifest, read_rows, run_job, write_input

SPLIT = {"split": {"by": "id", "fractions": {"train": 0.5, "test": 0.5}}}
MIX = {"mix": {"by": "kind", "weights": {"a": 1, "b": 1}, "total": 40, "seed": 1}}
KINDS = {"vocabulary": {"columns": "kind"}}


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_input("in", {"id": range(12), "kind": ["a", "b", "b"] * 4, "x": [[3]] * 12})


def files():
    return {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}


@pytest.mark.parametrize("flag", ["--dry_run=true", "--dry_run=True", "--dry-run"])
def test_a_dry_run_in_any_spelling_writes_nothing(flag, capsys):
    bt.run({"input": "in", "output": "out"})
    Path("job.yaml").write_text("{input: in, steps: [shuffle], output: out}")
    before = files()
    assert execute(["run", "job.yaml", flag, "--overwrite"]) == 0
    assert "nothing was written" in capsys.readouterr().out
    assert (bt.run("job.yaml", [flag, "--overwrite"]), files()) == ({}, before)


def test_a_pipeline_whose_runner_would_ignore_a_dry_run_is_stopped():
    with pytest.raises(bt.TensorError, match="Only Dataflow's runner knows --dry_run"):
        run_job("in", [], "out", "--dry_run=true")
    assert not os.path.exists("out")
    assert run_job("in", [], "out", "--dry_run=false")["rows"] == 12


def test_a_classic_template_is_refused_and_a_flex_template_is_not(monkeypatch):
    def add_job():
        runner = type("DataflowRunner", (beam.runners.PipelineRunner,), {})()
        options = beam.options.pipeline_options.PipelineOptions(["--template_location=t.json"])
        monkeypatch.setattr(beam.pipeline.PipelineOptionsValidator, "validate", lambda self: [])
        return build(load_job({"input": "in", "output": "out"}), beam.Pipeline(runner, options))

    with pytest.raises(bt.TensorError, match="Use a Flex Template"):
        add_job()
    monkeypatch.setenv("FLEX_TEMPLATE_PYTHON_PY_FILE", "launch.py")
    assert add_job().outputs[0].facts.rows == 12


@pytest.mark.parametrize(
    "between",
    [
        lambda: [beam.Map(lambda chunk: chunk).with_output_types(bt.Chunk)],
        lambda: [bt.ToTables(), beam.Map(lambda table: table)],
        lambda: [bt.ToRows(), beam.Map(dict), bt.FromRows({"id": "int64", "kind": "int32", "x": "list<int64>"})],
    ],
)
def test_fitted_tables_are_written_past_the_users_own_steps(between):
    manifest = run_job("in", [bt.Vocabulary("kind"), *between()], "out")
    assert pq.read_table("out/_fitted/kind.parquet")["value"].to_pylist() == ["b", "a"]
    assert manifest["inputs"]["count"] == 1


def test_rows_with_vocabularies_of_their_own_are_not_joined():
    p = pipeline()
    inputs = [chain(p, [f"{n}" >> bt.ReadSequences("in"), f"v{n}" >> bt.Vocabulary("kind")]) for n in range(2)]
    with pytest.raises(bt.TensorError, match="fitted separately"):
        inputs | bt.Concat()


@pytest.mark.parametrize(
    "step",
    [
        {"negatives": {"column": "no", "of": "x", "vocabulary": "out/_fitted/kind.parquet", "seed": 1}},
        {"vocabulary": {"columns": "name", "load": "out/_fitted/kind.parquet"}},
        {"vocabulary": {"columns": "kind", "load": "out/_fitted/kind.parquet", "extend": True}},
    ],
)
def test_a_table_that_is_loaded_from_the_replaced_output_stays(step):
    bt.run({"input": "in", "steps": [KINDS], "output": "out"})
    job = {"input": "in", "steps": [{"compute": {"columns": {"name": "kind"}}}, step], "output": "out"}
    for _ in range(2):
        bt.run(job, ["--overwrite"])
        assert pq.read_table("out/_fitted/kind.parquet")["value"].to_pylist() == ["b", "a"]


def test_a_loaded_table_that_another_would_replace_stops_the_job():
    bt.run({"input": "in", "steps": [KINDS], "output": "out"})
    load = {"negatives": {"column": "no", "of": "x", "vocabulary": "out/_fitted/kind.parquet"}}
    with pytest.raises(bt.TensorError, match="Copy that file elsewhere"):
        bt.run({"input": "in", "steps": [KINDS, load], "output": "out"}, ["--overwrite"])


@pytest.mark.parametrize(
    "steps",
    [
        [SPLIT, MIX],
        [MIX, {"uniform": {"column": "u"}}, {"split": {**SPLIT["split"], "by": "u"}}],
        [
            MIX,
            {"rand_perm": {"column": "p"}},
            "shuffle",
            {"select": {"columns": {"key": "p"}}},
            {"split": {**SPLIT["split"], "by": "key"}},
        ],
        [MIX, {"pack": {"columns": "x", "length": 4}}, SPLIT],
    ],
)
def test_copies_of_a_row_cannot_reach_a_held_out_split(steps):
    with pytest.raises(bt.TensorError, match="`branches`"):
        job_plan({"input": "in", "steps": steps})


def test_the_orders_of_mix_and_split_that_are_right():
    bt.run({"input": "in", "steps": [MIX, {"uniform": {"column": "u"}}, SPLIT], "output": "out"})
    train, test = ({row["id"] for row in read_rows(f"out/{name}")} for name in ("train", "test"))
    assert not train & test
    bt.run({"input": "in", "steps": [SPLIT], "branches": {"train": [MIX], "test": []}, "output": "mended"})
    assert (read_manifest("mended/train")["rows"], read_manifest("mended/test")["rows"]) == (40, len(test))


def test_the_report_has_the_steps_in_the_order_of_the_job():
    keep, pad = {"filter": {"where": "id > 0"}}, {"pad": {"columns": "x", "length": 9}}
    inputs = {"a": {"path": "in", "steps": [keep, pad]}, "b": {"path": "in", "steps": [pad, "shuffle"]}}
    branches = {"one": [keep, {"batch": {"size": 2}}], "two": [KINDS, {"batch": {"size": 3}}]}
    manifests = bt.run({"inputs": inputs, "steps": [{"dedup": {"by": "id"}}], "branches": branches, "output": "out"})
    shared = ["Filter", "Pad", "Pad", "Shuffle", "Concat", "Dedup"]
    assert [[step["name"] for step in manifest["report"]["steps"]] for manifest in manifests.values()] == [
        [*shared, "Filter", "Batch"],
        [*shared, "Vocabulary", "Batch"],
    ]


@pytest.mark.parametrize("name", ["in", "in.csv", "in.jsonl"])
def test_chunks_of_one_byte_work(name):
    Path("in.csv").write_text("id\n" + "".join(f"{id}\n" for id in range(12)))
    Path("in.jsonl").write_text("".join(f'{{"id": {id}}}\n' for id in range(12)))
    steps = ["shuffle", {"dedup": {"by": "id"}}, {"number": {"by": "id"}}, {"batch": {"size": 5}}]
    bt.run({"input": name, "steps": steps, "output": "out"}, ["--tensor_chunk_bytes=1"])
    assert [row["id"] for row in read_rows("out")] == list(range(12))
