"""A job that stops and is taken up again gives what one run gives, and reuses only work that still holds."""

import json
import logging
import os
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

import pyarrow.parquet as pq
import pytest

import beam_tensor as bt
from beam_tensor.engine import progress
from beam_tensor.plan import versions
from beam_tensor.storage.outputs.verify import verify
from beam_tensor.storage.store import LocalStore, lock_folder
from tests.support import ragged_table, write_input
from tests.tokenizing import write_tokenizer

FLAGS = ["--tensor_chunk_bytes=4000", "--tensor_spill_dir=spill", "--direct_num_workers=1"]
PAD, BATCH = {"pad": {"columns": "x", "length": 8, "overflow": "truncate"}}, {"batch": {"size": 4}}
DROP = {"pad": {"columns": "x", "length": 8, "overflow": "drop"}}
PLAIN = {"compression": "none", "use_dictionary": False}
SPLIT = {"split": {"by": "id", "fractions": {"train": 0.7, "test": 0.3}}}
VOCABULARY = {"vocabulary": {"columns": "x"}}
TOKENIZE = [
    {"compute": {"columns": {"text": "x::varchar", "odd": "id % 2"}}},
    {"tokenize": {"column": "text", "tokenizer": "tokenizer"}},
]
MAIN = {"input": "in", "steps": ["shuffle", PAD, BATCH], "output": "out"}
JOBS = {
    "main": MAIN,
    "no exchange": {**MAIN, "steps": [PAD]},
    "dead letters": {**MAIN, "steps": [DROP, "shuffle", BATCH], "dead_letters": "dropped"},
    "splits": {**MAIN, "steps": [SPLIT], "branches": {"train": ["shuffle", PAD], "test": [DROP]}},
    "two inputs": {"inputs": {"a": "in", "b": {"path": "in", "steps": ["shuffle"]}}, "output": "out"},
    "cut by workers": {**MAIN, "input": {"path": "lines", "types": {"id": "int64", "x": "list<int32>"}}},
    "by key": {**MAIN, "steps": [{"dedup": {"by": "x"}}, {"group": {"by": "id"}}, BATCH]},
    "fitted": {**MAIN, "steps": [VOCABULARY, {"negatives": {"column": "no", "of": "x", "seed": 1}}, "shuffle"]},
    "joined": {**MAIN, "steps": [{"join": {"other": "lines", "on": "id", "how": "semi"}}, "shuffle", BATCH]},
    "text": {**MAIN, "steps": [*TOKENIZE, {"mix": {"by": "odd", "weights": {0: 1, 1: 2}, "seed": 1}}]},
}


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.INFO, "beam_tensor")
    write_input("in", ragged_table(400), files=4)
    write_tokenizer("tokenizer")
    os.mkdir("lines")
    for index, batch in enumerate(ragged_table(400).to_batches(50)):
        Path(f"lines/{index}.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in batch.to_pylist()))


def run(job, *flags, stop=None, resume=True):
    """Run to the end, or to the nth event of a stage. Returns the manifests and the events."""
    events = []

    def listen(stage, *_):
        events.append(stage)
        if (stage, events.count(stage)) == stop:
            raise bt.TensorError("Stop here.")

    with mock.patch.object(progress, "listeners", [listen]):
        with pytest.raises(Exception, match="Stop here") if stop else nullcontext():
            return bt.run(job, [*FLAGS, *["--resume"] * resume, *flags]), events
        return None, events


def assert_as_in_one_run(manifests):
    """Returns the events of that run."""
    assert not [fault for folder in manifests for verdict in verify(LocalStore(), folder) for fault in verdict.faults]
    assert (os.listdir("spill"), list(Path().rglob("_beam-tensor*"))) == ([], [])
    again, events = run(next(iter(manifests.values()))["job"], "--overwrite", resume=False)
    for folder, manifest in manifests.items():
        assert {**again[folder], "created": None} == {**manifest, "created": None}
    return events


@pytest.mark.parametrize("name", JOBS)
def test_after_two_stops_only_the_rest_is_done_and_with_the_seeds_first_drawn(name, caplog):
    before = [event for stop in [("read", 4), ("write", 4)] for event in run(JOBS[name], stop=stop)[1]]
    manifests, rest = run(JOBS[name])

    assert caplog.text.count("Resuming") == 2
    assert caplog.text.count("drew the seed") == str(JOBS[name]).count("shuffle")
    whole = assert_as_in_one_run(manifests)
    assert rest.count("write") < whole.count("write")
    assert rest.count("read") < whole.count("read")
    # Each stop loses the task that it was in, which here reads and writes at most two chunks.
    assert len([event for event in before + rest if event != "reuse"]) <= len(whole) + 2 * 4


def flip_a_byte(pattern):
    path = next(Path().glob(pattern))
    content = bytearray(path.read_bytes())
    content[-1] ^= 1
    path.write_bytes(content)


def remove(pattern):
    for path in Path().glob(pattern):
        path.unlink()


def rewrite_with_the_same_size_and_time(*_):
    for path in Path("in").iterdir():
        before, table = path.stat(), pq.read_table(path)
        pq.write_table(table.set_column(0, "id", swapped(table)), path, **PLAIN)
        assert path.stat().st_size == before.st_size
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def swapped(table):
    ids = table["id"].to_pylist()
    return [[ids[1], ids[0], *ids[2:]]]


CHANGES = {
    "the job": lambda job, flags, patch: job.update(steps=["shuffle", PAD, {"batch": {"size": 5}}]),
    "the input": lambda job, flags, patch: write_input("in", ragged_table(400, 11), files=4),
    "an input of the same size and time": rewrite_with_the_same_size_and_time,
    "the options": lambda job, flags, patch: flags.append("--tensor_max_fanout=2"),
    "the versions": lambda job, flags, patch: patch.setattr(versions, "__version__", "9"),
    "the description of the earlier run": lambda *_: flip_a_byte("spill/*/job.json"),
}


@pytest.mark.parametrize("changed", CHANGES)
def test_work_that_a_change_affects_is_done_again(changed, caplog, monkeypatch):
    if "same size" in changed:
        for path in Path("in").iterdir():
            pq.write_table(pq.read_table(path), path, **PLAIN)
    job, flags = dict(MAIN), []
    _, first = run(job, stop=("write", 4))
    CHANGES[changed](job, flags, monkeypatch)

    manifests, second = run(job, *flags)

    assert "have changed" in caplog.text
    assert "reuse" not in second
    assert second.count("read") >= first.count("read")
    assert_as_in_one_run(manifests)


DAMAGES = {
    "a spill file": lambda: flip_a_byte("spill/*/blocks/*"),
    "a record": lambda: flip_a_byte("spill/*/tasks/*"),
    "the staged shards": lambda: remove("out/*"),
}


@pytest.mark.parametrize("damaged", DAMAGES)
def test_damaged_work_is_done_again(damaged):
    run(MAIN, stop=("write", 4))
    DAMAGES[damaged]()
    manifests, rest = run(MAIN)
    assert "reuse" in rest
    assert_as_in_one_run(manifests)


def test_work_that_used_an_earlier_tokenizer_is_not_reused(caplog):
    run(job := {**MAIN, "steps": TOKENIZE}, stop=("write", 2))
    write_tokenizer("tokenizer", frame=("<s>", ""))
    manifests, _ = run(job)
    assert "have changed" in caplog.text
    assert_as_in_one_run(manifests)


def test_a_plain_run_removes_the_work_that_it_makes_useless():
    run(MAIN, stop=("write", 2))
    assert_as_in_one_run(bt.run(MAIN, FLAGS))


def test_a_job_that_cannot_be_built_leaves_the_kept_work_alone():
    with pytest.raises(bt.TensorError, match="There is no file or folder"):
        run({**MAIN, "input": "nothing"})
    assert os.listdir("spill") == []
    run(MAIN, stop=("write", 2))
    with pytest.raises(bt.TensorError, match="no step 'shufle'"):
        run({**MAIN, "steps": ["shufle"]})
    assert "read" not in run(MAIN)[1]


def test_kept_work_is_refused_while_in_use_or_open_to_others():
    run(MAIN, stop=("read", 2))
    (folder,) = Path("spill").iterdir()
    descriptor = lock_folder(folder, wait=False)
    with pytest.raises(bt.TensorError, match="Another job with --resume"):
        run(MAIN)
    os.close(descriptor)
    folder.chmod(0o777)
    with pytest.raises(bt.TensorError, match="Others can write to"):
        run(MAIN)


def test_another_runner_is_refused():
    with pytest.raises(bt.TensorError, match="for the default local runner"):
        run(MAIN, "--runner=BundleBasedDirectRunner")


@pytest.mark.parametrize("types", [None, {"id": "int32"}], ids=["counted by the launcher", "counted by workers"])
def test_a_job_that_reads_csv_is_resumed(types):
    Path("a.csv").write_text("id\n" + "".join(f"{row}\n" for row in range(10_000, 14_000)))
    job = {"input": {"path": "a.csv", "types": types}, "steps": ["shuffle"], "output": "out"}
    run(job, stop=("write", 4))
    manifests, rest = run(job)
    assert "read" not in rest
    assert "read" in assert_as_in_one_run(manifests)
