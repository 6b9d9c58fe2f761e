"""Prism as a job service of its own, for graphs that were built for another runner."""

import grpc
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability import common_urns
from apache_beam.portability.api import beam_job_api_pb2, beam_job_api_pb2_grpc, beam_runner_api_pb2
from apache_beam.runners.portability.portable_runner import JobServiceHandle

from harness.processes import PATIENCE_SECONDS, TOOLS, Process, free_port, is_listening

PRISM = TOOLS / "beam" / "prism"
PRISM_OPTION = f"--prism_location={PRISM}"


def run_graph(graph, worker_pool, folder):
    """Run a pipeline proto to its end, with `worker_pool` in place of the containers that it names."""
    payload = beam_runner_api_pb2.ExternalPayload(endpoint={"url": worker_pool.address})
    for environment in graph.components.environments.values():
        environment.urn = common_urns.environments.EXTERNAL.urn
        environment.payload = payload.SerializeToString()

    port = free_port()
    with Process([PRISM, f"--job_port={port}", "--serve_http=false"], folder / "prism.txt") as prism:
        prism.wait_until(lambda: is_listening(port))
        with grpc.insecure_channel(f"localhost:{port}") as channel:
            options = PipelineOptions([f"--job_server_timeout={PATIENCE_SECONDS}"])
            _, messages, _ = JobServiceHandle(beam_job_api_pb2_grpc.JobServiceStub(channel), options).submit(graph)
            states = [message.state_response.state for message in messages if message.HasField("state_response")]
        assert states[-1] == beam_job_api_pb2.JobState.DONE, prism.output[-8000:]
