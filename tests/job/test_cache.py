"""`--cache`: a job reuses the work whose keys it shares with an earlier one, and nothing stale or damaged."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import beam_tensor as bt
from beam_tensor.engine import progress
from beam_tensor.steps.tokenize.text import TokenizeStep
from tests.support import ROOT, read_rows, write_input
from tests.tokenizing import write_tokenizer

FLAGS = ["--tensor_chunk_bytes=4000", "--direct_num_workers=1", "--overwrite"]
TOKENIZE, KINDS = {"tokenize": {"column": "text", "tokenizer": "tokenizer"}}, {"vocabulary": {"columns": "kind"}}


def write_texts(first="a"):
    write_input("in", {"text": [f"{first} {'b ' * (n % 9)}{n}" for n in range(300)], "kind": [1, 2, 3] * 100}, files=3)


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_texts()
    write_tokenizer("tokenizer")


@pytest.fixture
def tokenised(monkeypatch):
    """The rows of each chunk that is tokenised."""
    rows, call = [], TokenizeStep.__call__
    monkeypatch.setattr(TokenizeStep, "__call__", lambda step, chunk: rows.append(len(chunk)) or call(step, chunk))
    return rows


def job(*steps, length=8, output="out"):
    pad = {"pad": {"columns": "input_ids", "length": length, "overflow": "truncate"}}
    return {"input": "in", "steps": [TOKENIZE, *steps, pad, {"batch": {"size": length}}], "output": output}


def cached(job):
    """Run with the cache, check the result against a run without it, and return how many rows were read."""
    with progress.counting() as counts:
        (manifest,) = bt.run(job, [*FLAGS, "--cache=cache"]).values()
    (plain,) = bt.run({**job, "output": "plain"}, FLAGS).values()
    assert (read_rows(job["output"]), manifest["report"]) == (read_rows("plain"), plain["report"])
    return counts["read"]


@pytest.mark.parametrize("steps", [[], [{"shuffle": {"seed": 1}}], [KINDS, {"dedup": {"by": "input_ids"}}]])
def test_a_job_whose_last_steps_changed_neither_reads_nor_tokenises(steps, tokenised):
    assert cached(job(*steps)) == 300
    tokenised.clear()
    assert cached(job(*steps, length=5, output="elsewhere")) == 0
    assert sum(tokenised) == 300  # by the run without a cache


def test_branches_and_dead_letters_come_out_of_the_cache_too():
    def branching(length):
        branches = {"a": [{"pad": {"columns": "input_ids", "length": length, "overflow": "drop"}}], "b": [KINDS]}
        steps = [{"filter": {"where": "kind > 1"}}, TOKENIZE]
        return {"input": "in", "steps": steps, "branches": branches, "output": "out", "dead_letters": "dropped"}

    bt.run(branching(8), [*FLAGS, "--cache=cache"])
    with progress.counting() as counts:
        again = bt.run(branching(9), [*FLAGS, "--cache=cache"])
    rows = {folder: read_rows(folder) for folder in again}
    assert counts["read"] == 0
    assert rows == {folder: read_rows(folder) for folder in bt.run(branching(9), FLAGS)}


@pytest.mark.parametrize(
    "change",
    [lambda: write_texts("c"), lambda: write_tokenizer("tokenizer", frame=("<s>", ""))],
    ids=["input", "tokenizer"],
)
def test_stale_work_is_not_used(change):
    cached(job())
    change()
    assert cached(job()) == 300


def flip(path):
    path.write_bytes(path.read_bytes()[:-1] + bytes([path.read_bytes()[-1] ^ 1]))


@pytest.mark.parametrize("damage", [flip, Path.unlink, lambda path: path.write_bytes(b"")])
@pytest.mark.parametrize("kind", ["tasks", "blocks"])
def test_damaged_work_is_done_again_and_then_kept(kind, damage):
    cached(job())
    for path in sorted(Path("cache", kind).iterdir())[::2]:
        damage(path)
    cached(job())
    with progress.counting() as counts:
        bt.run(job(), [*FLAGS, "--cache=cache"])
    assert counts["read"] == 0


def test_two_jobs_share_a_cache_at_once_and_removing_it_clears_it():
    def run(length):
        arguments = job(length=length, output=f"out{length}"), [*FLAGS, "--cache=cache"]
        code = f"import beam_tensor as bt; bt.run(*{arguments})"
        subprocess.run([sys.executable, "-c", code], check=True, env=os.environ | {"PYTHONPATH": str(ROOT)})

    with ThreadPoolExecutor() as pool:
        list(pool.map(run, [4, 6]))
    assert [row["input_ids"][:4] for row in read_rows("out6")] == [row["input_ids"] for row in read_rows("out4")]
    assert cached(job()) == 0
    shutil.rmtree("cache")
    assert cached(job()) == 300


def test_a_cache_that_others_can_write_to_and_other_runners_are_refused():
    with pytest.raises(bt.TensorError, match="--cache is for the default local runner"):
        bt.run(job(), ["--cache=cache", "--runner=BundleBasedDirectRunner"])
    os.mkdir("cache")
    os.chmod("cache", 0o777)
    with pytest.raises(bt.TensorError, match="Others can write to"):
        bt.run(job(), ["--cache=cache"])
