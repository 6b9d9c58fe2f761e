import os
from pathlib import Path

import pyarrow as pa
import pytest

from beam_tensor.cli.main import execute
from tests.support import ragged_table, read_manifest, read_rows, without_origin, write_input

JOB = """\
input: in/
steps:
  - shuffle: {seed: 7}
  - pad: {columns: x, length: 8, overflow: truncate}
  - batch: {size: 16}
output: out/
"""


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_input("in", ragged_table(100), files=2)


@pytest.fixture
def run(capsys):
    def run(*flags, job=JOB):
        Path("job.yaml").write_text(job)
        status = execute(["run", "job.yaml", *flags])
        out, err = capsys.readouterr()
        return status, [" ".join(line.split()) for line in out.splitlines()], err

    return run


def test_the_closing_report_accounts_for_the_job(run):
    status, lines, err = run()

    assert (status, err) == (0, "")
    assert lines[0].startswith("Wrote out in ")
    assert lines[1:8] == [
        "rows 100 in, 100 out, 30 truncated",
        "items x: 590 in, 517 out, 73 truncated",
        "padding 35.4% of cells",
        "batches 7",
        "columns id: int64",
        "x: int32 [8]",
        "x_length: int64",
    ]
    assert lines[-2:] == ["seed 7 (Shuffle)", f"digest {read_manifest('out')['digest']}"]


def test_the_closing_report_names_the_steps_that_dropped_rows(run):
    steps = "[filter: {where: id < 90}, compute: {columns: {key: id // 4}}, group: {by: key, min_length: 4}]"
    _, lines, _ = run(job=f"{{input: in, steps: {steps}, output: out}}")

    assert lines[1] == "rows 100 in, 22 out, 12 dropped, 66 merged"
    assert {"dropped Filter: 10 of 100 rows", "Group: 2 of 90 rows"} <= set(lines)
    assert not [line for line in lines if line.startswith("fill rate")]


def test_a_drawn_seed_is_reported_and_gives_the_same_output_again(run):
    _, lines, _ = run(job=JOB.replace(": {seed: 7}", ""))
    seed = lines[-2].split()[1]
    run("--output=again", job=JOB.replace("7", seed))
    assert without_origin(read_manifest("again")) == without_origin(read_manifest("out"))


def test_a_dry_run_prints_the_plan_and_writes_nothing(run):
    status, lines, _ = run("--dry-run")

    assert status == 0
    assert {"rows 100", "2. Pad(x): apply", "batches 7 of up to 16 rows", "x: int32 [8]"} <= set(lines)
    assert any(line.startswith("stage 2 1. Shuffle(seed=7): move rows, in 1 trip of about") for line in lines)
    assert "size 4.8 kB, before compression" in lines
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("columns: x", "columns: xx", "job.yaml, line 4: Pad: there is no column 'xx'. Did you mean 'x'?"),
        ("length", "lenght", "job.yaml, line 4: pad has no key 'lenght'. Did you mean 'length'?"),
        ("shuffle", "shufle", "line 3: there is no step 'shufle'. Did you mean 'shuffle'?"),
        ("steps", "stpes", "line 2: there is no key 'stpes'. Did you mean 'steps'?"),
        ("{size: 16}", "{}", "line 5: batch needs the key 'size'"),
        ("size: 16", "size: many", "size must be a whole number"),
        ("seed: 7", "seed: 0.5", "seed"),
        ("length: 8", "length: 8, value: 3000000000", "int32 cannot hold 3000000000"),
        ("length: 8", "length: 10000000000", "one padded row would take 40 GB"),
        ("in/", "nowhere/*.parquet", "No data file matches"),
        ("out/", "in/out", "overlaps the input"),
        ("out/", "job.yaml/out", "it is a file"),
        ("out/", "{path: out, format: parqet}", "Did you mean 'parquet'?"),
    ],
)
@pytest.mark.parametrize("flags", [[], ["--dry-run"]])
def test_a_mistake_is_one_line_before_the_job_starts(run, right, wrong, message, flags):
    status, lines, err = run(*flags, job=JOB.replace(right, wrong))

    assert (status, lines, err.count("\n")) == (1, [], 1)
    assert message in err
    assert sorted(os.listdir()) == ["in", "job.yaml"]


def test_a_misspelt_flag_is_refused(run):
    assert run("--overwite")[2] == "error: There is no option --overwite. Did you mean '--overwrite'?\n"


def test_an_unwritable_folder_is_refused(run, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # root may write anywhere
    assert "permission denied. Permit it" in run()[2]


def test_a_finished_output_is_replaced_only_when_asked(run):
    run()
    before, other = read_rows("out"), JOB.replace("7", "8")

    assert "already holds a finished output. Choose another, or replace it with --overwrite" in run(job=other)[2]
    assert read_rows("out") == before
    assert run("--overwrite", job=other)[0] == 0
    assert read_rows("out") != before


@pytest.mark.parametrize("mode", ["in_memory", "multi_threading"])
def test_a_failure_midway_is_one_line_and_harms_nothing(run, mode):
    run()
    before = {path.name: path.read_bytes() for path in Path("out").iterdir()}
    write_input("long", {"x": [[1] * (9 if row == 70 else 1) for row in range(100)]}, files=2)
    flags = ["--tensor_chunk_bytes=200", "--tensor_spill_dir=spill", f"--direct_running_mode={mode}"]

    status, _, err = run("--overwrite", "--input=long", *flags, job=JOB.replace("truncate", "error"))

    assert status == 1
    assert err == (
        f"error: Pad: column 'x' has a row of 9 items, above length 8 ({os.getcwd()}/long/0001.parquet, row 20). "
        "Raise `length`, or set `overflow` to truncate, split or drop.\n"
    )
    assert {path.name: path.read_bytes() for path in Path("out").iterdir()} == before
    assert os.listdir("spill") == []


def test_names_print_as_text(run):
    write_input("odd", pa.table({"x": [[1]], "[bold]b[/] :smile: \x1b[2J": [1]}))
    assert r"[bold]b[/] :smile: \x1b[2J: int64" in run("--input=odd")[1]


def test_a_dry_run_does_not_count_text_whose_types_are_declared(run):
    Path("a.csv").write_text('x\n"[1, 2]"\n')
    job = "input: {path: a.csv, types: {x: list<int16>}}\nsteps: [pad: {columns: x, length: 3}]\noutput: out/"
    status, lines, _ = run("--dry-run", job=job)
    assert status == 0
    assert {"rows known only after the run", "columns x: int16 [3]"} <= set(lines)
