"""Beam's in-process engine, with a job's bundles spread over a few threads in each of several processes.

About a fifth of a job's work holds the GIL, so the threads of one process stop paying at four or five. Beam's own
`multi_processing` mode would be a poor default: it has one worker in a process, and listens on every network
interface without authentication.
"""

import atexit
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import Any

import apache_beam as beam
from apache_beam.metrics.monitoring_infos import consolidate
from apache_beam.options.pipeline_options import DirectOptions
from apache_beam.portability.api import beam_fn_api_pb2 as fn_api
from apache_beam.runners.portability.fn_api_runner.fn_runner import FnApiRunner
from apache_beam.utils.thread_pool_executor import shared_unbounded_instance

from beam_tensor.engine import cleanup
from beam_tensor.launch.local.bundles import Elements, Finished, run_bundles
from beam_tensor.launch.local.processes import WorkerProcess
from beam_tensor.launch.local.sizing import count_processes
from beam_tensor.plan.graph import Plan


@contextmanager
def local_workers(pipeline: beam.Pipeline, plan: Plan) -> Iterator[None]:
    """Have a job for the default runner run here. On leaving, no worker process is left to write anything."""
    mode = pipeline.options.view_as(DirectOptions).direct_running_mode
    if type(pipeline.runner) is not FnApiRunner or mode != "in_memory":
        yield
        return
    with cleanup.in_background(), ExitStack() as stack:
        # A signal ends the command without unwinding. This then runs before the job's files are cleared away.
        stack.callback(atexit.unregister, atexit.register(stack.close))
        processes, count = [], count_processes(pipeline, plan)
        # Options that are pickled whole lose the account to impersonate.
        options = pipeline.options.get_all_options() if count > 1 else {}
        for _ in range(count - 1):
            processes.append(WorkerProcess(options))
            stack.callback(processes[-1].stop)
        pipeline.runner = LocalRunner(processes)
        yield


class LocalRunner(FnApiRunner):
    def __init__(self, processes: Sequence[WorkerProcess]) -> None:
        super().__init__()
        self._processes = processes

    def _get_bundle_manager(self, bundle_context_manager: Any) -> "_Stage":
        return _Stage(bundle_context_manager, self._processes)


@dataclass(frozen=True)
class _Stage:
    """Stands in for Beam's bundle manager. A job's stages have no timers and no state of their own."""

    context: Any
    processes: Sequence[WorkerProcess]

    def process_bundle(
        self, inputs: Mapping[str, Any], buffers: Mapping[str, bytes], *timers: Any, dry_run: bool = False
    ) -> tuple[fn_api.InstructionResponse, list[Any]]:
        metrics = []
        for outputs, response in self._run(_bundles(inputs, self.context.num_workers)):
            metrics += response.process_bundle.monitoring_infos
            for transform, elements in {} if dry_run else outputs.items():
                for data in elements:
                    self.context.get_buffer(buffers[transform], transform).append(data)
        merged = fn_api.ProcessBundleResponse(monitoring_infos=consolidate(metrics))
        return fn_api.InstructionResponse(process_bundle=merged), []

    def _run(self, bundles: Sequence[Elements]) -> Iterator[Finished]:
        """Deal the bundles out. The first stays in this process, and so does any stage of one element."""
        stage = self.context.process_bundle_descriptor, self.context.execution_context.state_servicer
        count = len(self.processes) + 1
        elsewhere = [
            shared_unbounded_instance().submit(process.run_bundles, *stage, bundles[index::count])
            for index, process in enumerate(self.processes[: len(bundles) - 1], 1)
        ]
        return chain(run_bundles(*stage, bundles[::count]), *(_results(future) for future in elsewhere))


def _results(future: Any) -> Iterator[Finished]:
    yield from future.result()


def _bundles(inputs: Mapping[str, Any], workers: int) -> list[Elements]:
    """Leave out the workers that get no element, since each would take milliseconds of the GIL to set the stage up."""
    shares = {transform: buffer.partition(workers) for transform, buffer in inputs.items()}
    bundles = [{transform: parts[worker] for transform, parts in shares.items()} for worker in range(workers)]
    return [bundle for bundle in bundles if any(map(any, bundle.values()))] or bundles[:1]
