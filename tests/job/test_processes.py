"""A job on the default runner gives the same output from several processes as from one."""

import shutil
import sys
from pathlib import Path

import psutil
import pyarrow as pa
import pytest

import beam_tensor as bt
from beam_tensor import machine
from beam_tensor.engine import progress
from beam_tensor.errors import TensorError
from beam_tensor.job.file import load_job
from beam_tensor.launch.local import runner
from beam_tensor.launch.local.sizing import count_processes
from beam_tensor.launch.run import build
from pipelines import make_data
from tests.support import ROOT, SMALL_CHUNKS, ragged_table, without_origin, write_input
from tests.tokenizing import write_tokenizer

STEPS = [{"shuffle": {"seed": 7}}, {"pad": {"columns": "x", "length": 12}}, {"batch": {"size": 8}}]
JOB = {"input": "in", "steps": STEPS, "output": "out"}
TWO_PROCESSES = ["--direct_num_workers=4", "--tensor_processes=2"]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = set(psutil.Process().children())
    yield
    assert set(psutil.Process().children()) <= before


@pytest.fixture
def bundles_elsewhere(monkeypatch):
    """The number of bundles in each stage that a worker process ran."""
    counts, run_bundles = [], runner.WorkerProcess.run_bundles

    def counted(self, descriptor, state, bundles):
        counts.append(len(bundles))
        return run_bundles(self, descriptor, state, bundles)

    monkeypatch.setattr(runner.WorkerProcess, "run_bundles", counted)
    return counts


def manifests(job, *flags):
    return [without_origin(manifest) for manifest in bt.run(job, ["--overwrite", *flags]).values()]


@pytest.mark.parametrize("flag", ["--tensor_exchange=shuffle", "--direct_runner_bundle_repeat=1", "--resume"])
def test_the_main_job(flag, bundles_elsewhere):
    write_input("in", ragged_table(500), files=3)
    with progress.counting() as counts:
        shared = manifests(JOB, SMALL_CHUNKS, flag, *TWO_PROCESSES)

    assert max(bundles_elsewhere) == 2
    assert counts["read"] == counts["write"] == 500 * (1 + ("repeat" in flag))
    assert shared == manifests(JOB, SMALL_CHUNKS, "--direct_num_workers=1")


@pytest.mark.filterwarnings("ignore:tokenizers 0")
def test_a_worker_process_gets_the_tokenizer_from_the_launcher(bundles_elsewhere):
    write_input("in", pa.table({"text": [f"hi {row}" for row in range(500)]}), files=3)
    job = {**JOB, "steps": [{"tokenize": {"column": "text", "tokenizer": write_tokenizer("tokenizer")}}]}

    assert manifests(job, SMALL_CHUNKS, *TWO_PROCESSES) == manifests(job, SMALL_CHUNKS, "--direct_num_workers=1")
    assert bundles_elsewhere


def test_a_job_with_fitted_tables_and_branches(bundles_elsewhere):
    make_data.write("log", Path("sample/log"), 10_000, files=2)
    job, chunks = ROOT / "configs" / "next_item.yaml", "--tensor_chunk_bytes=100000"

    assert manifests(job, chunks, *TWO_PROCESSES) == manifests(job, chunks, "--direct_num_workers=1")
    assert len(bundles_elsewhere) > 5


def test_a_mistake_in_a_worker_process_is_raised_as_it_is(bundles_elsewhere):
    # There are two chunks, and the worker process gets the second.
    write_input("in", pa.table({"x": [[1]] * 39 + [[1] * 13]}), files=2)
    with pytest.raises(TensorError, match=r"^Pad: .* 13 items"):
        bt.run({**JOB, "steps": STEPS[1:2]}, ["--tensor_chunk_bytes=1000", *TWO_PROCESSES])
    assert bundles_elsewhere == [1]
    assert list(Path("out").glob("*")) == []


def test_a_worker_process_that_dies_stops_the_job(monkeypatch):
    write_input("in", ragged_table(500))
    monkeypatch.setattr(sys, "executable", shutil.which("false"))
    with pytest.raises(TensorError, match="A worker process ended with status 1 before its work was done"):
        bt.run(JOB, [SMALL_CHUNKS, *TWO_PROCESSES])
    assert list(Path("out").glob("*")) == []


@pytest.mark.parametrize(
    ("cores", "gigabytes", "rows", "flags", "expected"),
    [
        (2, 100, 10**9, [], 1),
        (4, 100, 10**9, [], 1),
        (16, 100, 10**9, [], 4),
        (64, 100, 10**9, [], 16),
        (64, 100, 10**6, [], 1),
        (64, 25, 10**9, [], 4),
        (64, 100, 10**9, ["--direct_num_workers=6"], 2),
        (2, 100, 10**9, ["--direct_num_workers=16"], 1),
        (2, 100, 10, ["--tensor_processes=5"], 2),
    ],
)
def test_large_data_gets_a_process_for_every_four_cores(monkeypatch, cores, gigabytes, rows, flags, expected):
    monkeypatch.setattr(machine, "cores", lambda: cores)
    monkeypatch.setattr(machine, "memory_limit", lambda: machine.MemoryLimit("it", gigabytes * 10**9, 2 * 10**8))
    pipeline = bt.make_pipeline(flags)
    planned = build(load_job({"input": {"rows": rows}, "output": "out"}), pipeline)
    assert count_processes(pipeline, planned.plan) == expected


def test_no_processes_at_all_are_refused():
    write_input("in", ragged_table(5))
    with pytest.raises(TensorError, match="--tensor_processes"):
        bt.run(JOB, ["--tensor_processes=0"])
