"""`beam-tensor run`."""

import argparse
import time

from beam_tensor.cli.display import plural, short_path, show, show_manifest
from beam_tensor.cli.dry_run import show_plan
from beam_tensor.cli.progress import progress_bar
from beam_tensor.engine import cleanup, progress
from beam_tensor.engine.options import asks_for_dry_run, runs_locally
from beam_tensor.job.flags import job_from
from beam_tensor.launch.run import build, built
from beam_tensor.launch.runners import make_pipeline
from beam_tensor.launch.submit import submit
from beam_tensor.storage.outputs.manifest import read_manifest
from beam_tensor.storage.stores import store_for


def command(arguments: argparse.Namespace) -> None:
    started, job = time.monotonic(), job_from(arguments.job, arguments)
    try:
        pipeline = make_pipeline(arguments.beam_options)
        if arguments.dry_run or asks_for_dry_run(pipeline):
            show_plan(build(job, pipeline, bool(arguments.cache)), type(pipeline.runner).__name__)
            return
        quiet = runs_locally(pipeline) and not arguments.verbose
        with built(job, pipeline, arguments, _tell) as planned, progress_bar(quiet), progress.counting() as counts:
            if not submit(pipeline, planned.plan, _tell):
                return
    finally:
        cleanup.clean_up()
    for output in planned.destination.outputs:
        manifest = read_manifest(store_for(output.folder), output.folder)
        show_manifest(f"Wrote {short_path(output.folder)} in {time.monotonic() - started:.1f} s", manifest)
    for output in planned.destination.dead_letters:
        rows = read_manifest(store_for(output.folder), output.folder).rows
        show(f"Wrote {plural(rows, 'dropped row')} to {short_path(output.folder)}", [])
    if counts["reuse"]:
        _tell(f"Reused {plural(counts['reuse'], 'finished task')}.")


def _tell(news: str) -> None:
    show(news, [])
