"""From the command line's Beam options to a pipeline on the chosen runner."""

import os
from collections.abc import Sequence

import apache_beam as beam
from apache_beam.options.pipeline_options import DirectOptions, PipelineOptions, StandardOptions

from beam_tensor.errors import TensorError, suggest
from beam_tensor.transforms.options import runs_locally


def make_pipeline(flags: Sequence[str]) -> beam.Pipeline:
    """Without `--runner`, use Beam's in-process engine on all cores: DirectRunner would first download Prism."""
    options = PipelineOptions(list(flags))
    standard = options.view_as(StandardOptions)
    standard.runner = standard.runner or "FnApiRunner"
    if not any(flag.startswith("--direct_num_workers") for flag in flags):
        # In its default mode this engine runs a thread per worker and opens no port. The kernels release the GIL.
        options.view_as(DirectOptions).direct_num_workers = _cores()
    try:
        pipeline = beam.Pipeline(options=options)
    except (ValueError, ImportError) as error:
        raise TensorError(" ".join(str(error).split())) from error
    if runs_locally(pipeline):
        _refuse_unknown(options)
    return pipeline


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _refuse_unknown(options: PipelineOptions) -> None:
    """Beam ignores a misspelt option. Only a remote runner has options that the SDK does not know."""
    known = options.get_all_options()
    for name in options.get_all_options(retain_unknown_options=True):
        if name not in known:
            choices = [f"--{name}" for name in (*known, "input", "output", "overwrite", "dry-run", "verbose")]
            raise TensorError(f"There is no option --{name}. {suggest(f'--{name}', choices)}")
