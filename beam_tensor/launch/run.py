"""Running a job, from Python or for the command."""

import argparse
import logging
import os
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import apache_beam as beam

from beam_tensor.engine import cleanup
from beam_tensor.engine.attachments import send
from beam_tensor.engine.cache import Cache
from beam_tensor.engine.options import asks_for_dry_run, settings_of
from beam_tensor.engine.to_beam import to_beam
from beam_tensor.errors import TensorError
from beam_tensor.job.calls import at
from beam_tensor.job.file import Job
from beam_tensor.job.flags import job_from, parse_flags
from beam_tensor.job.planning import PlannedJob, plan_job
from beam_tensor.launch import keeping
from beam_tensor.launch.runners import make_pipeline
from beam_tensor.launch.submit import submit
from beam_tensor.plan.passes import optimise
from beam_tensor.serving.checking import check_serving
from beam_tensor.storage.outputs.manifest import read_manifest
from beam_tensor.storage.stores import store_for


def run(job: str | os.PathLike[str] | Mapping[str, Any], flags: Sequence[str] = ()) -> dict[str, dict[str, Any]]:
    """Run a job file, or a dict of the same keys, and return the manifest of each output by its folder.

    `flags` are those of `beam-tensor run`. Dead letters come last in the result, which is empty after a dry run, and if
    the flags say not to wait for the job.
    """
    arguments, beam_flags = parse_flags(flags)
    if arguments.preview:
        raise TensorError("bt.run returns manifests, and a preview has none. Call bt.preview with the other flags.")
    loaded, tell = job_from(job, arguments), logging.getLogger("beam_tensor").info
    # The filter stays, because other threads may still be failing when the first error is raised.
    logging.getLogger("apache_beam.runners.common").addFilter(_is_unexplained)
    try:
        pipeline = make_pipeline(beam_flags)
        if arguments.dry_run or asks_for_dry_run(pipeline):
            build(loaded, pipeline)
            return {}
        with built(loaded, pipeline, arguments, tell) as planned:
            if not submit(pipeline, planned.plan, tell):
                return {}
    finally:
        cleanup.clean_up()
    folders = [output.folder for output in planned.destination.members]
    return {
        folder: read_manifest(store_for(folder), folder).model_dump(mode="json", by_alias=True) for folder in folders
    }


def _is_unexplained(record: logging.LogRecord) -> bool:
    """Beam logs a traceback for each error that it then raises. A user's mistake needs only the exception."""
    return not isinstance(record.msg, TensorError)


def build(job: Job, pipeline: beam.Pipeline, caches: bool = False) -> PlannedJob:
    """Add a job to a pipeline, which checks all that can be known before it runs. Nothing is kept or written."""
    return _added(job, _plan(pipeline, caches, job, None), pipeline, None)


@contextmanager
def built(
    job: Job, pipeline: beam.Pipeline, arguments: argparse.Namespace, tell: Callable[[str], None]
) -> Iterator[PlannedJob]:
    """Build a job for the caller to run. If that raises nothing, whatever was kept to resume its output is removed."""
    folder, plan = keeping.resume_folder(job, pipeline), partial(_plan, pipeline, bool(arguments.cache))
    if arguments.resume or arguments.cache:
        keeping.require_default_runner(pipeline, "--resume" if arguments.resume else "--cache")
    if arguments.resume:
        with keeping.locked(folder):
            planned = keeping.take_up(job, folder, plan, tell)
            yield _added(job, planned, pipeline, keeping.open_cache(pipeline, arguments.cache or folder, True))
    else:
        planned = plan(job, None)
        yield _added(job, planned, pipeline, arguments.cache and keeping.open_cache(pipeline, arguments.cache, False))
    keeping.remove_unless_in_use(folder)


def _plan(pipeline: beam.Pipeline, caches: bool, job: Job, run: str | None) -> PlannedJob:
    settings = replace(settings_of(pipeline), caches=caches)
    planned = plan_job(job, settings, run or uuid.uuid4().hex[:12], partial(send, pipeline))
    check_serving(job, planned)
    return planned


def _added(job: Job, planned: PlannedJob, pipeline: beam.Pipeline, cache: Cache | None) -> PlannedJob:
    # Beam removes this folder only at the end of a run, and so not after a signal or a dry run.
    cleanup.at_exit(pipeline.local_tempdir, partial(shutil.rmtree, pipeline.local_tempdir))
    plan = optimise(planned.plan)
    with at(job.output.place):
        to_beam(plan, pipeline, cache)
    return planned
