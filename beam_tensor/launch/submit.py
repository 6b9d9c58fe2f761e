"""Handing a pipeline to its runner, and waiting for it if the options say so."""

from collections.abc import Callable

import apache_beam as beam
from apache_beam.options.pipeline_options import GoogleCloudOptions, StandardOptions, TestOptions
from apache_beam.runners.runner import PipelineState

from beam_tensor.engine.options import is_runner
from beam_tensor.errors import TensorError
from beam_tensor.launch.local.runner import local_workers
from beam_tensor.plan.graph import Plan


def submit(pipeline: beam.Pipeline, plan: Plan, tell: Callable[[str], None]) -> bool:
    """Run a pipeline, and return whether its output is there now. `tell` gets what the user must know otherwise."""
    with local_workers(pipeline, plan):
        result, options = pipeline.run(), pipeline.options
    if is_runner(pipeline.runner, "DataflowRunner"):
        if options.view_as(TestOptions).dry_run:
            tell("Dataflow's options and the graph are valid. Nothing was submitted.")
            return False
        if template := options.view_as(GoogleCloudOptions).template_location:
            tell(f"Staged the job as {template}. Nothing was submitted.")
            return False
        tell(f"Submitted Dataflow job {result.job_id()}. It keeps running if this command ends.")
        # Only here: the other runners' job servers and workers may be children of this process.
        if options.view_as(StandardOptions).no_wait_until_finish:
            return False
    # Beam does not raise for every unhappy end, and an older manifest would then pass for this job's.
    if (state := result.wait_until_finish()) != PipelineState.DONE:
        raise TensorError(f"The job ended as {state}, so its output was not written. The runner's log says why.")
    return True
