"""Taking up a local job where an earlier run of it stopped."""

import dataclasses
import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import apache_beam as beam
import xxhash

from beam_tensor.engine import checkpoint
from beam_tensor.engine.beam_store import store_for
from beam_tensor.engine.options import tensor_options
from beam_tensor.engine.outline import derive_ids_from
from beam_tensor.engine.provenance import versions
from beam_tensor.errors import TensorError
from beam_tensor.job.build import BuiltJob, build
from beam_tensor.job.calls import make_end
from beam_tensor.job.file import Call, Job
from beam_tensor.job.json_form import from_json_form, to_json_form
from beam_tensor.job.runners import is_runner
from beam_tensor.storage.outputs import commit
from beam_tensor.storage.store import absolute, explained, is_url, lock_folder

_STATE = "job.json"
_OPTIONS = ("tensor_chunk_bytes", "tensor_max_fanout", "tensor_expected_bytes")
# The arguments of steps that name a file, whose content no seed or hash in the manifest stands for.
_FILE_ARGUMENTS = ("load", "vocabulary")


@contextmanager
def built(job: Job, pipeline: beam.Pipeline, resume: bool, tell: Callable[[str], None]) -> Iterator[BuiltJob]:
    """Build a job for the caller to run. If that raises nothing, whatever was kept for this output is removed."""
    folder = _folder_for(job, pipeline)
    if not resume:
        yield build(job, pipeline)
        with suppress(OSError):
            os.close(lock_folder(folder, wait=False))
            shutil.rmtree(folder)
        return
    if not is_runner(pipeline.runner, "FnApiRunner") or is_url(tensor_options(pipeline).tensor_spill_dir or ""):
        raise TensorError("--resume is for the default local runner, with a local --tensor_spill_dir. Leave it out.")
    with _locked(folder):
        yield _take_up(job, pipeline, folder, tell)
        shutil.rmtree(folder)


def _folder_for(job: Job, pipeline: beam.Pipeline) -> str:
    parent = absolute(tensor_options(pipeline).tensor_spill_dir or tempfile.gettempdir())
    name = xxhash.xxh64_hexdigest(os.fsencode(f"{os.getuid()} {make_end(job.output).transform.step.folder}"))
    return f"{parent}/beam-tensor-resume-{name}"


@contextmanager
def _locked(folder: str) -> Iterator[None]:
    with _keeping(folder):
        os.makedirs(folder, mode=0o700, exist_ok=True)
        # Its records are pickles, and anyone may make a folder of this name in /tmp.
        if (status := os.lstat(folder)).st_uid != os.getuid() or status.st_mode & 0o022:
            raise TensorError(f"Others can write to {folder}. Remove it, or set --tensor_spill_dir to another folder.")
        try:
            descriptor = lock_folder(folder, wait=False)
        except BlockingIOError as error:
            raise TensorError("Another job with --resume is writing this output. Wait for it, or stop it.") from error
    try:
        yield
    finally:
        with suppress(OSError):
            os.rmdir(folder)  # if the job never started
        os.close(descriptor)


def _keeping(folder: str) -> Any:
    return explained(f"keep work in {folder}", "Make room there, or set --tensor_spill_dir to another folder.")


def _take_up(job: Job, pipeline: beam.Pipeline, folder: str, tell: Callable[[str], None]) -> BuiltJob:
    earlier, given = _read_state(folder), to_json_form([[call.name, call.arguments] for call in job.all_steps])
    if earlier.get("given") == given:
        job = _with_arguments(job, from_json_form(earlier["settled"]))
    token = earlier.get("token") or uuid.uuid4().hex
    derive_ids_from(pipeline, token)
    checkpoint.keep_in(pipeline, folder)
    built_job = build(job, pipeline)
    checkpoint.record_work(pipeline)

    settled = to_json_form([step.arguments for step in built_job.steps])
    state = {"token": token, "given": given, "settled": settled, "depends on": _dependencies(built_job, pipeline)}
    with _keeping(folder):
        if os.listdir(folder):
            try:
                _check_same(earlier.get("depends on"), state["depends on"])
                tell(f"Resuming, with {checkpoint.take_up(folder):,} finished tasks kept.")
                return built_job
            except TensorError as reason:
                tell(f"Starting afresh: {reason}.")
                commit.discard(store_for, built_job.destination)
        checkpoint.start(folder)
        Path(folder, _STATE).write_text(json.dumps(state))
    return built_job


def _read_state(folder: str) -> dict[str, Any]:
    with suppress(FileNotFoundError, ValueError):
        return dict(json.loads(Path(folder, _STATE).read_text()))
    return {}


def _with_arguments(job: Job, settled: list[dict[str, Any]]) -> Job:
    """Return the job with the seeds and dates that its steps drew the first time."""
    arguments = dict(zip(map(id, job.all_steps), settled, strict=True))

    def settle(calls: list[Call]) -> list[Call]:
        return [dataclasses.replace(call, arguments=arguments[id(call)]) for call in calls]

    return dataclasses.replace(
        job,
        inputs={name: input._replace(steps=settle(input.steps)) for name, input in job.inputs.items()},
        steps=settle(job.steps),
        branches={name: settle(calls) for name, calls in job.branches.items()},
    )


def _dependencies(built_job: BuiltJob, pipeline: beam.Pipeline) -> Any:
    """Return all that the kept work depends on, under the words that say that it differs."""
    paths = [absolute(path) for step in built_job.steps for key in _FILE_ARGUMENTS if (path := step.arguments.get(key))]
    records = [step.transform.step.records() for step in built_job.steps if hasattr(step.transform, "step")]
    return to_json_form(
        {
            "the job has changed": built_job.description,
            "the input files have changed": built_job.fingerprints,
            "a file that a step loads has changed": [records, [store_for(path).stamp(path) for path in paths]],
            "the --tensor options have changed": [getattr(tensor_options(pipeline), name) for name in _OPTIONS],
            "the installed versions have changed": versions(),
        }
    )


def _check_same(earlier: dict[str, Any] | None, now: dict[str, Any]) -> None:
    if earlier is None:
        raise TensorError("the description of the earlier run is damaged")
    for change, value in now.items():
        if earlier.get(change) != value:
            raise TensorError(change)
