"""The package's pipeline options."""

import argparse

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions, PortableOptions, TestOptions
from apache_beam.runners.runner import PipelineRunner

from beam_tensor.plan.settings import DEFAULT_CHUNK_BYTES, DEFAULT_MAX_FANOUT, Settings

_LOCAL_RUNNERS = {"BundleBasedDirectRunner", "FnApiRunner", "InteractiveRunner", "PrismRunner", "SwitchingDirectRunner"}


class TensorOptions(PipelineOptions):
    @classmethod
    def _add_argparse_args(cls, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "--tensor_exchange",
            choices=["auto", "spill", "shuffle"],
            default="auto",
            help="How rows move between stages: through spill files or the runner's GroupByKey. "
            "auto spills on the local runners, which would hold a GroupByKey in memory, and to a URL.",
        )
        parser.add_argument(
            "--tensor_spill_dir",
            help="A folder or URL for spill files that all workers share. Default: the temporary folder.",
        )
        parser.add_argument(
            "--tensor_chunk_bytes",
            type=int,
            default=DEFAULT_CHUNK_BYTES,
            help="The decoded size of a chunk, and so of a shard. A worker holds a few chunks at a time.",
        )
        parser.add_argument(
            "--tensor_max_fanout",
            type=int,
            default=DEFAULT_MAX_FANOUT,
            help="The most pieces that a chunk is cut into. Past it, the exchange takes another round.",
        )
        parser.add_argument(
            "--tensor_processes",
            type=int,
            help="How many processes share the threads of a job on the default runner. "
            "Default: one for every four cores if the data is large, and otherwise one.",
        )
        parser.add_argument(
            "--tensor_expected_bytes",
            type=int,
            help="The decoded size of the data, for choosing the number of rounds where no footer tells it.",
        )


def tensor_options(pipeline: beam.Pipeline) -> TensorOptions:
    options: TensorOptions = pipeline.options.view_as(TensorOptions)
    return options


def settings_of(pipeline: beam.Pipeline) -> Settings:
    options = tensor_options(pipeline)
    return Settings(options.tensor_chunk_bytes, options.tensor_max_fanout, options.tensor_expected_bytes)


def is_runner(runner: PipelineRunner, name: str) -> bool:
    """Like `isinstance`, without importing runners that are not in use."""
    return any(kind.__name__ == name for kind in type(runner).__mro__)


def asks_for_dry_run(pipeline: beam.Pipeline) -> bool:
    """Tell whether Beam's `--dry_run` is set for a runner that would ignore it, as all but Dataflow's do."""
    is_set = str(pipeline.options.view_as(TestOptions).dry_run).lower() not in ("false", "none", "0", "")
    return is_set and not is_runner(pipeline.runner, "DataflowRunner")


def runs_locally(pipeline: beam.Pipeline) -> bool:
    """Tell whether the workers share this machine's files, and end no later than this process."""
    in_container = pipeline.options.view_as(PortableOptions).environment_type == "DOCKER"
    return not in_container and any(is_runner(pipeline.runner, name) for name in _LOCAL_RUNNERS)
