"""`--preview`, and the flags that change a job: `--set` and `--fitted`."""

import gzip
import json
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pytest

import beam_tensor as bt
from beam_tensor.cli.main import execute
from beam_tensor.job.file import load_job
from beam_tensor.storage import first_rows
from beam_tensor.storage.outputs.formats import FORMATS
from tests.storage.written import write_output
from tests.support import read_manifest, read_rows, write_input

JOB = """
input: in
steps:
  - filter: {where: "id % 2 = 0"}
  - pad: {columns: x, length: 2, overflow: truncate}
branches:
  a: &same [batch: {size: 4}]
  b: *same
output: out
"""


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("job.yaml").write_text(JOB)


def write_rows(rows, files=1):
    write_input("in", {"id": range(rows), "x": [[*[1, 2, 3][: row % 4], 9] for row in range(rows)]}, files)


def test_a_preview_has_the_rows_and_counts_after_each_step():
    write_rows(100, files=5)
    steps = bt.preview("job.yaml", ["--set", "branches.b.0.batch.size=10"], rows=30)

    assert [(step.path, step.counts) for step in steps] == [
        ("", {"rows": 30}),
        ("", {"rows": 15, "rows_dropped": 15, "items_dropped": 44}),
        ("", {"rows": 15, "rows_truncated": 7, "items_truncated": 7}),
        ("a", {"rows": 15, "batches": 4}),
        ("b", {"rows": 15, "batches": 2}),
    ]
    assert steps[2].table.column("x").to_pylist()[:2] == [[9, 0], [1, 2]]
    assert "15 rows, 7 rows truncated, 7 items truncated\n  id  int64 = 0\n" in repr(steps)


def test_the_command_takes_ten_thousand_rows_writes_nothing_and_imports_no_beam():
    write_rows(10_500)
    before = set(Path().rglob("*"))
    code = "from beam_tensor.cli.main import *; execute(sys.argv[1:]); assert 'apache_beam' not in sys.modules"
    printed = subprocess.check_output([sys.executable, "-c", code, "run", "job.yaml", "--preview"], text=True)
    assert ": 10,000 rows\n" in printed
    assert "[b]: 5,000 rows, 1,250 batches" in printed
    assert set(Path().rglob("*")) == before


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz", "a.csv", "a.csv.gz"])
def test_a_preview_parses_only_the_start_of_a_text_file(name, monkeypatch):
    monkeypatch.setattr(first_rows, "_FIRST_BYTES", 1000)
    rows = [{"id": row, "text": f"line\n{row}"} for row in range(5000)]
    lines = list(map(json.dumps, rows)) if "jsonl" in name else ["id,text", *(f'{r["id"]},"{r["text"]}"' for r in rows)]
    content = "\n".join([*lines, '{"this, would, stop, the, job']).encode()
    Path(name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)

    assert bt.preview({"input": name, "output": "out"}, rows=500)[0].table.to_pylist() == rows[:500]
    with pytest.raises(bt.TensorError, match=f"Cannot read .*{name}"):
        bt.preview({"input": name, "output": "out"})


def test_a_preview_parses_only_the_start_of_a_json_array(monkeypatch):
    monkeypatch.setattr(first_rows, "_FIRST_BYTES", 1000)
    rows = [{"id": row, "text": "é}, {"} for row in range(5000)]
    Path("a.json").write_text(json.dumps(rows, indent=1, ensure_ascii=False)[:-9], encoding="utf-8")
    assert bt.preview({"input": "a.json", "output": "out"}, rows=100)[0].table.to_pylist() == rows[:100]


def test_a_preview_counts_bad_rows():
    Path("a.csv").write_text("id\n1\nx\n3\n")
    input = {"path": "a.csv", "types": {"id": "int64"}, "bad_rows": "drop", "max_bad": 0.5}
    read, good = bt.preview({"input": input, "output": "out"})
    assert (read.table.schema.names, good.counts) == (["id"], {"rows": 2, "rows_dropped": 1})


def test_a_fault_in_a_preview_names_its_file_and_row():
    write_rows(10)
    with pytest.raises(bt.TensorError, match=r"\.parquet, row 2"):
        bt.preview("job.yaml", ["--set=steps.1.pad.overflow=error"])


def test_a_preview_of_made_rows():
    assert bt.preview({"input": {"rows": 10**12, "column": "id"}, "output": "out"}, rows=3)[0].counts == {"rows": 3}


def test_set_replaces_adds_and_spells_out():
    overrides = [
        "steps.1.pad.length=256",
        "steps.1.pad.columns=[x, y]",
        "steps.0.filter.where=a = 1",
        "steps.0=shuffle",
        "steps.0.shuffle.seed=7",
        "branches.a.0.batch.size=8",
        "output.format=arrow",
        "dead_letters=dropped",
    ]
    job = load_job("job.yaml", overrides=overrides)
    assert [step.arguments for step in job.all_steps] == [
        {"seed": 7},
        {"columns": ["x", "y"], "length": 256, "overflow": "truncate"},
        {"size": 8},
        {"size": 4},
    ]
    assert (job.output.arguments, job.dead_letters.arguments) == (
        {"path": "out", "format": "arrow"},
        {"path": "dropped"},
    )


def test_set_leaves_the_callers_job_as_it_was_and_takes_names_with_dots():
    job = {"input": "in", "steps": [{"split": {"fractions": {"a.b": 0.5}}}], "output": "out"}
    loaded = load_job(job, overrides=["steps.0.split.fractions.a.b=1"])
    assert loaded.steps[0].arguments == {"fractions": {"a.b": 1}}
    assert job["steps"][0]["split"] == {"fractions": {"a.b": 0.5}}


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("steps.1.pad.length", "takes a path and a value"),
        ("steps.2.pad.length=1", "a list of 2, whose entries count from 0"),
        ("steps.pad.length=1", "has no 'pad'"),
        ("steps.0.pad.length=1", "steps.0 has no 'pad'. Choose from 'filter'"),
        ("steps.1.pad.lenght=1", "Did you mean 'length'"),
        ("steps.1.pad.length.a=1", "is 2, which has no key"),
        ("step.1.pad.length=1", "Did you mean 'steps'"),
        ("branches.c.0.batch.size=1", "branches has no 'c'"),
        ("steps.1.pad.length=[", "Mend the YAML"),
    ],
)
def test_a_wrong_set_is_refused(override, message, capsys):
    assert execute(["run", "job.yaml", "--preview", "--set", override]) == 1
    assert message in capsys.readouterr().err


def test_fitted_encodes_new_rows_with_the_values_of_an_earlier_output():
    write_input("in", {"id": range(6), "item": list("aabbcz"), "x": [1.0, 3.0, 1.0, 3.0, 2.0, 50.0]})
    write_input("next", {"id": range(3), "item": list("cba"), "x": [2.0, 2.0, 2.0]})
    steps = [
        {"split": {"by": "id", "fractions": {"train": 1.0}}},
        {"vocabulary": {"columns": "item", "min_count": 2, "fit_on": "train"}},
        {"normalize": {"column": "x", "where": "x < 10", "fit_on": "train"}},
    ]
    job = {"input": "in", "steps": steps, "output": "out"}
    bt.run(job)
    flags = ["--input", "next", "--output", "day", "--fitted", "out"]
    bt.run(job, flags)

    expected = [{"id": row, "item": item, "x": 0.0} for row, item in enumerate([2, 4, 3])]
    assert read_rows("day/train") == bt.preview(job, flags)[-1].table.to_pylist() == expected
    assert bt.load_transform("day")({"item": ["b"], "x": [2.0]})["item"].tolist() == [4]
    assert bt.preview(read_manifest("day/train")["job"])[-1].table.to_pylist() == expected
    with pytest.raises(bt.TensorError, match="has no fitted values for 'id'"):
        bt.preview(job, [*flags, "--set", "steps.1.vocabulary.columns=id"])
    with pytest.raises(bt.TensorError, match="not a finished output"):
        bt.preview(job, ["--fitted", "in"])


@pytest.mark.parametrize("first_bytes", [64, 1 << 20])
@pytest.mark.parametrize("format", FORMATS)
def test_an_output_of_any_format_can_be_previewed(tmp_path, monkeypatch, format, first_bytes):
    monkeypatch.setattr(first_rows, "_FIRST_BYTES", first_bytes)
    table = pa.table({"input_ids": pa.array([[row, 1] for row in range(300)], pa.list_(pa.int32(), 2))})
    write_output(tmp_path / "in", table, format, shard_rows=100)
    shown = bt.preview({"input": "in", "steps": [], "output": "out"}, rows=150)[-1].table
    assert shown.to_pylist() == table[:150].to_pylist()


@pytest.mark.parametrize("stray", ["[1]", "[INFO] started", '{"id": "cut'])
def test_a_broken_first_line_can_be_dropped_and_inspect_says_how(monkeypatch, capsys, stray):
    monkeypatch.setattr(first_rows, "_FIRST_BYTES", 64)
    Path("a.jsonl").write_text(f"{stray}\n" + "".join(f'{{"id": {id}}}\n' for id in range(200)))
    job = {"input": {"path": "a.jsonl", "bad_rows": "drop", "max_bad": 1}, "steps": [], "output": "out"}
    ids = bt.preview(job, rows=20)[-1].table["id"].to_pylist()
    assert ids == list(range(19))  # the bad row is one of the 20

    assert execute(["inspect", "a.jsonl"]) != 0
    assert "--settings '{bad_rows: drop}'" in " ".join(capsys.readouterr().err.split())
    assert execute(["inspect", "a.jsonl", "--settings", "{bad_rows: drop}"]) == 0
