"""A key names a result: it is the same in every process, and differs if the rows could."""

import copy
import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from beam_tensor.plan import versions
from beam_tensor.plan.passes import optimise
from tests.planning import SETTINGS, job_plan
from tests.support import ROOT
from tests.tokenizing import write_tokenizer

JOB = {
    "input": {"path": "in.parquet", "types": {"id": "int32"}},
    "steps": [
        {"filter": {"where": "id > 0"}},
        {"vocabulary": {"columns": "kind", "load": "kinds.parquet"}},
        {"tokenize": {"column": "text", "tokenizer": "tokenizer"}},
        {"shuffle": {"seed": {"stream": "tensorflow", "seed": 1, "seed2": 2}}},
        {"split": {"by": "id", "fractions": {"train": 0.5, "test": 0.5}}},
        {"normalize": {"column": "id", "fit_on": "train"}},
        {"pad": {"columns": "input_ids", "length": 8, "overflow": "truncate"}},
    ],
}


def write(path, **columns):
    pq.write_table(pa.table(columns), path, compression="none", use_dictionary=False)


def write_kinds(*values):
    write("kinds.parquet", value=values, id=pa.array([3, 4], pa.int32()), count=[1, 1])


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("in.parquet", id=[1, 2, 3], kind=["a", "b", "a"], text=["x", "y", "z"])
    write_kinds("a", "b")
    write_tokenizer("tokenizer")


def keys(job=JOB, settings=SETTINGS):
    return [node.key for node in optimise(job_plan(job, settings)).nodes]


def test_keys_are_the_same_in_another_process():
    code = "import json; from tests.plan.test_keys import keys; print(json.dumps(keys()))"
    environment = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONHASHSEED": "12"}
    assert json.loads(subprocess.check_output([sys.executable, "-c", code], env=environment)) == keys()


@pytest.mark.parametrize(
    ("index", "argument", "value"),
    [
        (0, "where", "id > 1"),
        (1, "unknown", "error"),
        (2, "eos", True),
        (3, "seed", {"stream": "tensorflow", "seed": 1, "seed2": 3}),
        (4, "seed", 1),
        (4, "fractions", {"train": 0.6, "test": 0.4}),
        (5, "fit_on", "test"),
        (6, "value", 1),
    ],
)
def test_an_argument_changes_the_keys_after_its_step_and_no_others(index, argument, value):
    job = copy.deepcopy(JOB)
    next(iter(job["steps"][index].values()))[argument] = value
    before, after = (job_plan(each).nodes for each in (JOB, job))
    untouched = {node.key for node in job_plan({**JOB, "steps": JOB["steps"][:index]}).nodes[:-1]}
    same = {node.key for node in before} & {node.key for node in after}
    assert same - {node.key for node in before if node.op.name == "Load"} <= untouched <= same


def rewrite_in_place(path, write_again):
    before = os.stat(path)
    write_again()
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert os.stat(path).st_size == before.st_size


CHANGES = {
    "an input": lambda patch: rewrite_in_place(
        "in.parquet", lambda: write("in.parquet", id=[1, 3, 2], kind=["a", "b", "a"], text=["x", "y", "z"])
    ),
    "a loaded table": lambda patch: rewrite_in_place("kinds.parquet", lambda: write_kinds("b", "a")),
    "a tokenizer": lambda patch: write_tokenizer("tokenizer", frame=("<s>", "")),
    "a version": lambda patch: patch.setattr(versions, "__version__", "9"),
}


@pytest.mark.parametrize("changed", CHANGES)
def test_a_file_or_a_version_changes_the_keys(changed, monkeypatch):
    before = keys()
    CHANGES[changed](monkeypatch)
    assert not set(keys()[-3:]) & set(before)


def test_the_end_token_of_a_tokenizer_changes_the_keys():
    job = {"input": "in.parquet", "steps": [{"tokenize": {"column": "text", "tokenizer": "tokenizer", "eos": True}}]}
    before, path = keys(job), Path("tokenizer/tokenizer_config.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"eos_token": "<s>"}))
    assert keys(job)[1] != before[1]


def test_a_setting_or_a_declared_type_changes_every_key_of_rows():
    other_type = {**JOB, "input": {"path": "in.parquet", "types": {"id": "int16"}}}
    for changed in (keys(settings=replace(SETTINGS, chunk_bytes=999)), keys(other_type)):
        assert len(set(changed) & set(keys())) <= 1  # the loaded table
