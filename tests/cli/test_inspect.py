import json
import os
import subprocess
import sys
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beam_tensor.cli.lengths import Lengths
from beam_tensor.cli.main import execute
from beam_tensor.steps.pack.segments import best_fit_rows
from tests.storage.written import write_output
from tests.support import ragged_table, read_manifest, read_rows, write_input

MIXED = {
    "x": pa.array([[1, 2, 3], None, [4, None], [5] * 9], pa.list_(pa.int32())),
    "[red]y: \x1b": pa.array([[1.0] * 3, [], [1.0] * 2, [1.0] * 9], pa.list_(pa.float64())),
    "same_counts": [[1] * 9, [], [1] * 2, [1] * 3],
    "nested": [[[1, 2, 3]], [], [[], [4]], []],
    "x_length": ["a", None, None, "b"],
}


@pytest.fixture
def inspect(capsys):
    def inspect(path, *flags):
        assert execute(["inspect", str(path), *flags]) == 0
        out = capsys.readouterr().out
        return json.loads(out) if flags else out

    return inspect


def test_an_input_is_counted_exactly(tmp_path, inspect):
    found = inspect(write_input(tmp_path, MIXED, files=2), "--json")
    assert (found["kind"], found["rows"], found["files"]) == ("input", 4, 2)
    assert [(c["null_rows"], c["null_items"]) for c in found["columns"]] == [(1, 1), (0, 0), (0, 0), (0, 0), (2, 0)]
    parallel, _, nested = found["sequences"]
    assert (parallel["columns"], parallel["items"]) == (list(MIXED)[:2], 14)
    assert parallel["lengths"] == [{"mean": 3.5, "min": 0, "p50": 2, "p90": 9, "p99": 9, "max": 9}]
    assert [cost["width"] for cost in parallel["widths"]] == [2, 4, 8, 16]
    assert parallel["widths"][1] == {
        "width": 4,
        "rows_truncated": 1,
        "items_truncated": 5,
        "padding_share": 7 / 16,
        "padded_bytes": 16 * 12,
        "packed_rows": 3,
        "packed_padding_share": 3 / 12,
        "packed_bytes": 12 * 12,
    }
    assert [level["max"] for level in nested["lengths"]] == [2, 3]


def test_names_print_as_text_and_the_job_runs_as_printed(tmp_path, inspect, monkeypatch):
    monkeypatch.chdir(tmp_path)
    out = inspect(write_input(tmp_path / "in: #1", MIXED).name)
    assert r"[red]y: \x1b: float64 [?], no nulls" in out
    assert "x: int32 [?], 1 null row, 1 null item" in out
    assert "\x1b" not in out
    (tmp_path / "job.yaml").write_text(out.partition("A job file to start from\n")[2])
    assert execute(["run", "job.yaml", "--direct_num_workers=1"]) == 0
    assert read_manifest("out")["report"]["columns"]["x"]["items_out"] == 14


@pytest.mark.parametrize("ids", [[1, 2, 3], [1, 2, 3, 4, 5]])
def test_the_job_keeps_padding_out_of_the_loss(ids, tmp_path, inspect, monkeypatch):
    monkeypatch.chdir(tmp_path)
    job = inspect(write_input(tmp_path / "in", {"input_ids": [ids], "labels": [[1, 2, 3]]}), "--json")["job"]
    (tmp_path / "job.yaml").write_text(job)
    assert execute(["run", "job.yaml", "--direct_num_workers=1"]) == 0
    assert [row["labels"] for row in read_rows("out")] == [[1, 2, 3, -100]]


@pytest.mark.parametrize(
    ("others", "overflow"),
    [({"transcript": [[1]] * 200}, "drop"), ({"transcript": ["a"] * 200}, "drop"), ({"label": [1] * 200}, "truncate")],
)
def test_frames_are_never_cut_apart_from_their_transcript(others, overflow, tmp_path, inspect):
    frames = pa.array([[[0.5, 0.5]] * length for length in [2] * 199 + [9]], pa.list_(pa.list_(pa.float32(), 2)))
    job = inspect(write_input(tmp_path, {"frames": frames, **others}), "--json")["job"]
    assert f"  - pad: {{columns: frames, length: 2, overflow: {overflow}}}\n" in job


@pytest.mark.parametrize("table", [ragged_table(0), {"x": [[], []]}, {"id": [1]}])
def test_an_input_without_items_has_no_widths(table, tmp_path, inspect):
    out = inspect(write_input(tmp_path, table))
    assert "batch: {size: 32}" in out
    assert "width" not in out.partition("columns")[2].partition("A job")[0]


def test_outputs_and_splits_show_their_reports(tmp_path, inspect):
    for name, rows in {"test": 3, "train": 20}.items():
        write_output(tmp_path / name, ragged_table(rows), batch=4)
    train = inspect(tmp_path / "train", "--json")
    assert train == {"kind": "output", "path": str(tmp_path / "train"), **read_manifest(tmp_path / "train")}
    assert inspect(tmp_path, "--json")["outputs"]["train"] == train
    assert inspect(tmp_path).count("x: int32 [?]") == 2
    write_input(tmp_path / "more", ragged_table(5))
    assert execute(["inspect", str(tmp_path)]) == 1  # as an input, its splits would be mixed


def test_a_wrong_path_is_one_line(tmp_path, capsys):
    assert execute(["inspect", str(tmp_path / "nothing")]) == 1
    assert capsys.readouterr().err.startswith("error: There is no file or folder")


def test_local_paths_need_no_beam(tmp_path):
    source, out = write_input(tmp_path / "in", ragged_table(5)), write_output(tmp_path / "out", ragged_table(5))
    code = (
        "import sys; from beam_tensor.cli.main import execute; _, source, out = sys.argv;"
        "print([execute(a) for a in (['inspect', source], ['inspect', out], ['verify', out])],"
        "'apache_beam' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code, source, out], text=True).endswith("[0, 0, 0] False\n")


@given(st.lists(st.integers(0, 40) | st.integers(0, 5000), min_size=1, max_size=300), st.integers(1, 100))
def test_lengths_agree_with_counting_row_by_row(rows, width):
    lengths = Lengths(Counter(rows))
    assert lengths.percentile(50) == np.percentile(rows, 50, method="inverted_cdf")
    bins = lengths.histogram()
    assert [bin.rows for bin in bins] == [sum(bin.min <= row <= bin.max for row in rows) for bin in bins]
    assert sum(bin.rows for bin in bins) == len(rows)
    assert len(bins) <= 18
    cost = lengths.cost(width, 4)
    assert cost.items_truncated == sum(max(0, row - width) for row in rows)
    assert cost.packed_rows == best_fit_rows(rows, width)


def test_the_packed_estimate_is_close_on_many_rows():
    rows = np.random.default_rng(1).lognormal(5, 0.8, 400_000).astype(int)
    estimate = Lengths(Counter(rows.tolist())).cost(512, 4).packed_rows
    assert estimate == pytest.approx(best_fit_rows(rows, 512), rel=0.002)


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_reader_that_leaves_early_causes_no_traceback(tmp_path, flags):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "beam_tensor.cli", "inspect", write_input(tmp_path, ragged_table(9)), *flags]
    with open(writer) as pipe:
        assert subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE).stderr == b""
