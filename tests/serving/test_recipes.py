"""Every recipe either serves exactly what its job wrote for the same rows, or is refused at load."""

import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import beam_tensor as bt
from beam_tensor.job.safe_yaml import parse_yaml
from pipelines import make_data
from tests.support import ROOT
from tests.tokenizing import write_tokenizer

TOKENIZERS = ("HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2")
KINDS = {"tokens": 60, "dialogues": 20, "text": 30, "books": 30, "chats": 20, "pairs": 20, "clicks": 60, "frames": 30}
REFUSED = {"chats": "Pack", "finetune": "Pack", "embedding": "Normal"}
RECIPES = sorted(path.stem for path in (ROOT / "configs").glob("*.yaml"))


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recipes")
    for kind in make_data.KINDS:
        make_data.write(
            kind, folder / "sample" / kind, KINDS.get(kind, 3000 if kind in ("log", "ads", "prices") else 200), files=1
        )
    return folder


def recipe(name):
    job = parse_yaml((ROOT / "configs" / f"{name}.yaml").read_bytes(), name)[0]
    if name == "preferences":  # an answer's width depends on the other rows of its batch
        (bucket,) = (step["bucket"] for step in job["steps"] if "bucket" in step)
        bucket |= {"size": 1, "max_cells": None}
    return job | ({"input": {"rows": 10, "column": "id"}} if name == "embedding" else {})


def rows_of(batch):
    """Each row as its arrays' types, shapes and bytes."""

    def spelt(value):
        array = np.asarray(value)
        return str(array.dtype), array.shape, repr(value) if array.dtype == object else array.tobytes()

    return [tuple(zip(batch, map(spelt, row), strict=True)) for row in zip(*batch.values(), strict=True)]


def written_rows(folder):
    outputs = [path.parent for path in Path(folder).rglob("_manifest.json")]
    return {row for output in outputs for batch in bt.open_dataset(output, nulls="mask") for row in rows_of(batch)}


def name_of(step):
    return step if isinstance(step, str) else next(iter(step))


def without_branches(job):
    """A job whose output is what `serve` gives: each branch is `serve`, and nothing is kept only as context."""
    steps = []
    for step in job["steps"]:
        if name_of(step) == "split" and (scored := step["split"].get("scored_column")):
            step = {"split": {"by": step["split"]["by"], "fractions": {"train": 1.0}}}
        elif name_of(step) == "group" and "scored" in step["group"].get("columns", ()):
            step = {"group": step["group"] | {"columns": [c for c in step["group"]["columns"] if c != scored]}}
        steps += [] if name_of(step) == "k_core" else [step]
    serve = job.get("serve", [])
    is_padded_by_batch = any(name_of(step) == "pad" and "length" not in step["pad"] for step in serve)
    steps += [{"batch": {"size": 1}}] * is_padded_by_batch + serve
    return {key: job[key] for key in ("input", "inputs") if key in job} | {"steps": steps, "output": "reference"}


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_serves_the_rows_of_its_job_bit_for_bit(samples, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    Path("sample").symlink_to(samples / "sample")
    for tokenizer in TOKENIZERS:
        write_tokenizer(tokenizer)
    job = recipe(name)
    bt.run(job, ["--output", "out", "--direct_num_workers=1"])
    if name in REFUSED:
        with pytest.raises(bt.TensorError, match=f"{REFUSED[name]} cannot serve"):
            bt.load_transform("out")
        return
    if "branches" in job:
        bt.run(without_branches(job), ["--fitted", "out", "--direct_num_workers=1"])
    expected = written_rows("reference" if "branches" in job else "out")
    inputs = job.get("inputs") or {None: job["input"]}
    requests = {key: bt.preview({"input": _reading(it), "output": "none"})[0].table for key, it in inputs.items()}

    shutil.move("out", "elsewhere")
    for tokenizer in TOKENIZERS:
        shutil.rmtree(tokenizer)
    served = set()
    for key, rows in requests.items():
        transform = bt.load_transform("elsewhere", input=key, nulls="mask")
        # Where a width depends on the batch, each row is asked for by itself.
        is_by_batch = "bucket:" in str(transform) or name == "chats_served"
        for request in ([row] for row in rows.to_pylist()) if is_by_batch else [rows]:
            served |= set(_answers(transform, request))
    assert len(expected) > 5
    assert expected <= served


def _reading(input):
    return {key: value for key, value in input.items() if key != "steps"} if isinstance(input, dict) else input


def _answers(transform, request):
    try:
        return rows_of(transform(request))
    except bt.TensorError as error:
        if "boundaries" not in str(error) or isinstance(request, pa.Table):
            raise
        return []  # the job drops a row that is too long
