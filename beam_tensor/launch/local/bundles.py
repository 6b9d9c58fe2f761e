"""Running one stage's bundles side by side, on threads of this process. A bundle is one worker's share of a stage."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from apache_beam.portability.api import beam_fn_api_pb2 as fn_api
from apache_beam.runners.portability.fn_api_runner.worker_handlers import EmbeddedWorkerHandler, WorkerHandlerManager
from apache_beam.utils.thread_pool_executor import shared_unbounded_instance

# Encoded elements, by the id of the transform that reads or wrote them.
Elements = dict[str, list[bytes]]
_INSTRUCTION = "bundle"


class Finished(NamedTuple):
    outputs: Elements
    response: fn_api.InstructionResponse


def run_bundles(descriptor: Any, state: Any, bundles: Sequence[Elements]) -> Iterator[Finished]:
    """Start all the bundles now, and return their results in order.

    `descriptor` is Beam's description of the stage, and `state` gives it its side inputs.
    """
    results: Iterator[Finished] = shared_unbounded_instance().map(partial(_run, descriptor, state), bundles)
    return results


def _run(descriptor: Any, state: Any, inputs: Elements) -> Finished:
    stages = WorkerHandlerManager({}, None)
    stages.register_process_bundle_descriptor(descriptor)
    worker = EmbeddedWorkerHandler(None, state, None, stages)
    for transform, elements in inputs.items():
        stream = worker.data_conn.output_stream(_INSTRUCTION, transform)
        for data in elements:
            stream.write(data)
        stream.close()
    request = fn_api.ProcessBundleRequest(process_bundle_descriptor_id=descriptor.id)
    try:
        response = worker.push(fn_api.InstructionRequest(instruction_id=_INSTRUCTION, process_bundle=request)).get()
    finally:
        worker.close()
    outputs: Elements = {}
    for output in worker.data_conn.input_elements(_INSTRUCTION, []):
        outputs.setdefault(output.transform_id, []).append(output.data)
    return Finished(outputs, response)
