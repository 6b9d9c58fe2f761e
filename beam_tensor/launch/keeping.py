"""The folders in which a local job keeps its work: a cache, or the one from which `--resume` takes it up."""

import dataclasses
import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import apache_beam as beam
import xxhash

from beam_tensor.engine.cache import BLOCKS, RECORDS, Cache
from beam_tensor.engine.exchange.spool import new_scratch_folder, spill_parent
from beam_tensor.engine.options import is_runner
from beam_tensor.errors import TensorError
from beam_tensor.job.calls import make
from beam_tensor.job.file import Call, Job
from beam_tensor.job.json_form import from_json_form, to_json_form
from beam_tensor.job.planning import PlannedJob
from beam_tensor.plan.keys import key_of
from beam_tensor.storage.outputs import commit
from beam_tensor.storage.store import absolute, explained, is_url, lock_folder
from beam_tensor.storage.stores import store_for

_STATE = "job.json"


def open_cache(pipeline: beam.Pipeline, folder: str, keeps_shards: bool) -> Cache:
    if is_url(folder):
        raise TensorError("--cache takes a local folder, not a URL.")
    folder = absolute(folder)
    _make_private(folder)
    with _keeping(folder):
        for name in (RECORDS, BLOCKS):
            os.makedirs(f"{folder}/{name}", mode=0o700, exist_ok=True)
    return Cache(folder, new_scratch_folder(spill_parent(pipeline)), keeps_shards)


def require_default_runner(pipeline: beam.Pipeline, flag: str) -> None:
    if not is_runner(pipeline.runner, "FnApiRunner") or is_url(spill_parent(pipeline)):
        raise TensorError(f"{flag} is for the default local runner, with a local --tensor_spill_dir. Leave it out.")


def resume_folder(job: Job, pipeline: beam.Pipeline) -> str:
    name = xxhash.xxh64_hexdigest(os.fsencode(f"{os.getuid()} {make(job.output).step.folder}"))
    return f"{spill_parent(pipeline)}/beam-tensor-resume-{name}"


def remove_unless_in_use(folder: str) -> None:
    with suppress(OSError):
        os.close(lock_folder(folder, wait=False))
        shutil.rmtree(folder)


@contextmanager
def locked(folder: str) -> Iterator[None]:
    _make_private(folder)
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


def take_up(
    job: Job, folder: str, plan: Callable[[Job, str | None], PlannedJob], tell: Callable[[str], None]
) -> PlannedJob:
    """Plan a job with the seeds that its last run drew, and under that run's name, so that its keys are the same."""
    earlier, given = _read_state(folder), to_json_form([[call.name, call.arguments] for call in job.all_steps])
    if earlier.get("given") == given:
        job = _with_arguments(job, from_json_form(earlier["settled"]))
    planned = plan(job, earlier.get("run"))
    key = key_of(planned.plan.outputs[0].key, planned.description)
    if earlier.get("key") == key:
        tell("Resuming.")
    elif os.listdir(folder):
        tell("The job, its files, its options or the versions have changed. Only work that they do not affect is kept.")
        commit.discard(store_for, planned.destination)
    settled = to_json_form([step.arguments for step in planned.steps])
    state = {"run": planned.destination.run, "given": given, "settled": settled, "key": key}
    with _keeping(folder):
        Path(folder, _STATE).write_text(json.dumps(state))
    return planned


def _make_private(folder: str) -> None:
    with _keeping(folder):
        os.makedirs(folder, mode=0o700, exist_ok=True)
        # Its records are pickles, and anyone may make a folder of this name in /tmp.
        statuses = os.lstat(folder), os.stat(folder)
    if any(status.st_uid != os.getuid() for status in statuses) or statuses[1].st_mode & 0o022:
        raise TensorError(f"Others can write to {folder}. Remove it, or make it yours alone with `chmod go-w`.")


def _keeping(folder: str) -> Any:
    return explained(f"keep work in {folder}", "Make room there, or choose another folder.")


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
        serve=settle(job.serve),
    )
