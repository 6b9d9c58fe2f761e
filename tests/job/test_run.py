"""Jobs with several inputs and outputs, run from Python."""

import json
import logging
import math
import os
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import beam_tensor as bt
from beam_tensor.cli.main import execute
from beam_tensor.job.file import load_job
from beam_tensor.job.json_form import from_json_form, to_json_form
from beam_tensor.launch.run import build
from tests.support import pipeline, ragged_table, read_manifest, read_rows, write_input

TABLE = ragged_table(40)
SPLIT = {"split": {"by": "id", "fractions": {"train": 0.7, "test": 0.3}}}
DROP = {"pad": {"columns": "x", "length": 8, "overflow": "drop"}}


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_input("in", TABLE, files=2)


def ids(folder):
    return [row["id"] for row in read_rows(folder)]


def test_each_branch_takes_all_rows_and_the_work_before_them_is_done_once():
    job = {"input": "in", "steps": [{"shuffle": {"seed": 1}}], "output": "out", "dead_letters": "dropped"}
    job["branches"] = {"all": [], "short": [DROP], "parts": [SPLIT]}

    manifests = bt.run(job)

    folders = ["out/all", "out/short", "out/parts/train", "out/parts/test", "dropped/short/2-pad"]
    assert manifests == {os.path.abspath(folder): read_manifest(folder) for folder in folders}
    assert ids("out/all") == list(bt.ops.randperm(40, seed=1))
    assert ids("out/short") == [id for id in ids("out/all") if len(TABLE["x"][id]) <= 8]
    for parts in (folders[2:4], folders[1::3]):
        assert sorted(id for folder in parts for id in ids(folder)) == list(range(40))
    p = pipeline()
    build(load_job(job, overwrite=True), p)
    assert sum("Shuffle" in step.full_label for step in p.transforms_stack[0].parts) == 1


def test_after_a_split_each_branch_takes_its_own_and_a_rerun_drops_what_is_no_longer_written():
    three = {"split": {"by": "id", "fractions": {"train": 0.4, "valid": 0.3, "test": 0.3}}}
    bt.run({"input": "in", "steps": [three, DROP], "output": "out", "dead_letters": "dropped"})
    branches = {"test": [{"batch": {"size": 4}}], "train": [DROP]}
    job = {"input": "in", "steps": [SPLIT], "branches": branches, "output": "out", "dead_letters": "dropped"}
    with pytest.raises(bt.TensorError, match="already holds a finished output"):
        bt.run(job)

    bt.run(job, ["--overwrite"])

    assert sorted(ids("out/train") + ids("out/test") + ids("dropped/train/2-pad")) == list(range(40))
    assert [read_manifest(f"out/{name}")["batches"] is None for name in ("train", "test")] == [True, False]
    assert (sorted(os.listdir("out")), os.listdir("dropped")) == (
        [".huggingface.yaml", "_outputs.json", "test", "train"],
        ["train"],
    )
    assert execute(["verify", "out"]) == 0


def test_named_inputs_have_steps_of_their_own_and_are_mixed_by_name():
    few = {"path": "in", "steps": [{"filter": {"where": "id < 10"}}, {"compute": {"columns": {"id": "id + 100"}}}]}
    mix = {"mix": {"by": "from", "weights": {"all": 1, "few": 1}, "total": 40}}
    job = {"inputs": {"all": "in", "few": few}, "source_column": "from", "steps": [mix], "output": "out"}

    manifest, dropped, *_ = bt.run({**job, "dead_letters": "dropped"}).values()

    rows = read_rows("out")
    assert sorted(row["id"] for row in rows if row["from"] == "few") == sorted([*range(100, 110)] * 2)
    assert len({row["id"] for row in rows if row["from"] == "all"}) == 20
    assert (dropped["rows"], sorted(ids("dropped/inputs/few/1-filter"))) == (30, list(range(10, 40)))
    assert [(step["name"], step["rows_in"], step["rows_out"]) for step in manifest["report"]["steps"]] == [
        ("Filter", 40, 10),
        ("Compute", 10, 10),
        ("Concat", 50, 50),
        ("Mix", 50, 40),
    ]
    assert bt.run(manifest["job"], ["--overwrite"])[os.path.abspath("out")]["digest"] == manifest["digest"]


def test_branches_share_what_was_fitted_before_them_and_each_reports_its_own_steps():
    slide, last = {"slide": {"columns": "x", "length": 4}}, {"slice": {"columns": "x", "start": -1}}
    steps = [SPLIT, {"vocabulary": {"columns": "x", "fit_on": "train"}}]

    manifests = bt.run({"input": "in", "steps": steps, "branches": {"train": [slide], "test": [last]}, "output": "out"})

    vocabulary = {row["value"]: row["id"] for row in pq.read_table("out/_fitted/x.parquet").to_pylist()}
    trained = [item for id in sorted(set(ids("out/train"))) for item in TABLE["x"][id].as_py()]
    assert [item for row in read_rows("out/train") for item in row["x"]] == [vocabulary[item] for item in trained]
    assert {item for row in read_rows("out/test") for item in row["x"]} == {2}
    assert [[step["name"] for step in manifest["report"]["steps"]] for manifest in manifests.values()] == [
        ["Split", "Vocabulary", "Slide"],
        ["Split", "Vocabulary", "Slice"],
    ]
    assert execute(["verify", "out"]) == 0


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (
            {"steps": [SPLIT], "branches": {"train": [], "valid": []}},
            "are train, valid, but the splits are train, test",
        ),
        ({"branches": ["train"]}, r"job\['branches'\]: branches must give each a name"),
        ({"branches": {"../up": []}}, "cannot name a folder"),
        ({"branches": {"a": ["shufle"]}}, r"job\['branches'\]\['a'\]\[0\]: there is no step 'shufle'"),
        ({"inputs": {"a": "in"}}, "takes the place of `input`"),
        ({"source_column": "from"}, "is for named `inputs`"),
        ({"input": None, "inputs": {"a": {"path": "in", "steps": [SPLIT]}}}, "an input cannot be split"),
        ({"steps": [DROP], "branches": {"1-pad": []}, "dead_letters": "out"}, "Two outputs would be written to"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(keys, message):
    job = {key: value for key, value in {"input": "in", "output": "out", **keys}.items() if value is not None}
    with pytest.raises(bt.TensorError, match=message):
        bt.run(job)
    assert os.listdir() == ["in"]


@pytest.mark.parametrize(
    "value",
    [-math.inf, {0: 0.5, "1": [math.inf]}, {"$yaml": "1"}, b"\xff", "caf\udce9", {"a": [None, True, "no", 2**70]}],
    ids=ascii,
)
def test_a_value_that_json_lacks_comes_back_as_it_was(value):
    text = json.dumps(to_json_form({"value": value}), allow_nan=False, ensure_ascii=False).encode()
    assert from_json_form(json.loads(text)) == {"value": value}


def test_a_password_in_a_url_is_not_recorded():
    assert to_json_form({"path": ["s3://key:secret@bucket/a"], "where": "url = 'x://a:b@c'"}) == {
        "path": ["s3://bucket/a"],
        "where": "url = 'x://a:b@c'",
    }


def test_a_job_logs_no_warning(caplog):
    bt.run({"input": "in", "output": "out"})
    assert [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING] == []


def test_inspect_says_where_an_output_came_from(capsys):
    Path("job.yaml").write_text("{input: in, steps: [batch: {size: 4}], output: out}")
    (manifest,) = bt.run(Path("job.yaml")).values()
    execute(["inspect", "out"])
    shown = " ".join(capsys.readouterr().out.split())
    for fact in (manifest["created"], "inputs 2 files", f"beam-tensor {bt.__version__}", '[{"batch": {"size": 4}}]'):
        assert fact in shown


def test_a_mistake_in_the_data_is_raised_and_not_logged_too(caplog):
    with pytest.raises(bt.TensorError, match="Pad"):
        bt.run({"input": "in", "steps": [{"pad": {"columns": "x", "length": 1}}], "output": "out"})
    assert [record for record in caplog.records if record.levelno >= logging.WARNING] == []
