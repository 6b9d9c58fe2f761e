"""From the command line's Beam options to a pipeline on the chosen runner."""

import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import (
    FlinkRunnerOptions,
    PipelineOptions,
    PortableOptions,
    SetupOptions,
    StandardOptions,
    WorkerOptions,
)
from apache_beam.runners.runner import PipelineRunner, create_runner

from beam_tensor.engine.options import is_runner, runs_locally
from beam_tensor.errors import TensorError, suggest
from beam_tensor.launch.local.sizing import fit_threads
from beam_tensor.launch.presets import expand_presets
from beam_tensor.launch.worker_wheel import is_plugin_package, write_worker_wheel

_YEAR_SECONDS = 365 * 24 * 60 * 60
_OWN_OPTIONS = ("input", "output", "set", "fitted", "overwrite", "resume", "cache", "dry-run", "preview", "verbose")

# A staged wheel lasts as long as its pipeline. Options can be copied, so theirs must last as long as the process.
_wheel_owners: list[beam.Pipeline] = []


def make_pipeline(flags: Sequence[str] = ()) -> beam.Pipeline:
    """Return an empty pipeline with the defaults that its runner needs, and the plugin staged if workers lack it.

    `flags` are Beam's command-line options, among which `@NAME` stands for a preset or for a file of options.
    Without `--runner`, use Beam's in-process engine with a thread for each core that the memory has room for:
    DirectRunner would first download Prism.
    """
    return _pipeline(flags, _StagingPipeline)


def pipeline_options(flags: Sequence[str] = ()) -> PipelineOptions:
    """Return the options that `make_pipeline` would use, for a pipeline that other code creates.

    Which transforms will be applied is not known, so a staged plugin asks for the tokenizers if they are installed.
    """
    _wheel_owners.append(_pipeline(flags, partial(_StagingPipeline, extras=["text"])))
    options: PipelineOptions = _wheel_owners[-1].options
    return options


def _pipeline(flags: Sequence[str], staging: Callable[..., beam.Pipeline]) -> beam.Pipeline:
    given = ["--runner=FnApiRunner", *expand_presets(flags)]
    try:
        chosen = PipelineOptions(given)
        runner = create_runner(chosen.view_as(StandardOptions).runner)
        kind = staging if _needs_wheel(runner, chosen) else beam.Pipeline
        options = _KeepingViews if is_runner(runner, "FnApiRunner") else PipelineOptions
        pipeline = kind(runner, options([*_defaults(runner, chosen), *given]))
    except (ValueError, ImportError) as error:
        raise TensorError(" ".join(str(error).split())) from error
    fit_threads(pipeline)
    if flags and runs_locally(pipeline):
        _refuse_unknown(pipeline.options)
    return pipeline


def _defaults(runner: PipelineRunner, chosen: PipelineOptions) -> Iterator[str]:
    yield "--direct_num_workers=0"
    if not chosen.view_as(PortableOptions).job_endpoint:
        # On Prism this is a deadline for the whole job. With an endpoint it also bounds the wait for a connection.
        yield f"--job_server_timeout={_YEAR_SECONDS}"
    if is_runner(runner, "FlinkRunner") and not chosen.view_as(FlinkRunnerOptions).flink_version.startswith("1."):
        # Flink 2 keeps what a bundle emits on the heap, and each of our elements makes a chunk. It uses the streaming
        # engine in any case, but without this flag it ignores the limit and takes a slot's whole input as one bundle.
        yield from ("--streaming", "--max_bundle_size=1")


def _refuse_unknown(options: PipelineOptions) -> None:
    """Beam ignores a misspelt option. Only a remote runner has options that the SDK does not know."""
    known = options.get_all_options()
    for name in options.get_all_options(retain_unknown_options=True):
        if name not in known:
            choices = [f"--{name}" for name in (*known, *_OWN_OPTIONS)]
            raise TensorError(f"There is no option --{name}. {suggest(f'--{name}', choices)}")


def _uses_stock_image(runner: PipelineRunner, options: PipelineOptions) -> bool:
    """Tell whether workers start from Beam's own container image. The user sets up any other kind."""
    portable = options.view_as(PortableOptions)
    if options.view_as(WorkerOptions).sdk_container_image:
        return False
    if is_runner(runner, "DataflowRunner"):
        return True
    if portable.environment_config or portable.lookup_environment_option("docker_container_image"):
        return False
    if portable.environment_type:
        return bool(portable.environment_type == "DOCKER")
    # Left to itself, Beam runs workers in this process beside an embedded Flink, and in containers beside a cluster.
    if is_runner(runner, "FlinkRunner"):
        return options.view_as(FlinkRunnerOptions).flink_master not in ("[auto]", "[local]")
    return bool(portable.job_endpoint) and not is_runner(runner, "PrismRunner")


def _needs_wheel(runner: PipelineRunner, options: PipelineOptions) -> bool:
    packages = options.view_as(SetupOptions).extra_packages or []
    return _uses_stock_image(runner, options) and not any(map(is_plugin_package, packages))


class _KeepingViews(PipelineOptions):
    """Beam parses the flags again for each view, and asks for several a step. That is half the time to build a job."""

    def view_as(self, cls: type) -> Any:
        views = self.__dict__.setdefault("_views", {})
        # A view shares its values with these options, but one that came with a copy of them may not.
        if cls not in views or views[cls]._all_options is not self._all_options:
            views[cls] = super().view_as(cls)
        return views[cls]


class _StagingPipeline(beam.Pipeline):
    """Takes the plugin to its workers, with the extras that its transforms turn out to need."""

    def __init__(self, runner: PipelineRunner, options: PipelineOptions, extras: Sequence[str] = ()) -> None:
        super().__init__(runner, options)
        self._wheel_folder = Path(tempfile.mkdtemp(prefix="beam-tensor-wheel-"))
        self._extras = set(extras)
        weakref.finalize(self, shutil.rmtree, self._wheel_folder, ignore_errors=True)
        setup = self.options.view_as(SetupOptions)
        # First, so that a package of the user's that requires the plugin finds it installed.
        setup.extra_packages = [str(write_worker_wheel(self._wheel_folder, extras)), *(setup.extra_packages or [])]

    def apply(self, transform: beam.PTransform, pvalueish: Any = None, label: str | None = None) -> Any:
        if (extra := getattr(transform, "worker_extra", None)) and extra not in self._extras:
            self._extras.add(extra)
            write_worker_wheel(self._wheel_folder, self._extras)
        return super().apply(transform, pvalueish, label)
