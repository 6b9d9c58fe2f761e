"""How many threads and processes a local job gets."""

import apache_beam as beam
from apache_beam.options.pipeline_options import DirectOptions

from beam_tensor import machine
from beam_tensor.arguments import check_count
from beam_tensor.arrow.limits import format_bytes
from beam_tensor.engine.options import runs_locally, settings_of, tensor_options
from beam_tensor.errors import TensorError, warn
from beam_tensor.plan.graph import Plan

# The most memory that a worker thread takes, in chunks.
_CHUNKS_PER_THREAD = 10
_THREADS_PER_PROCESS = 4
# Besides its threads, a process holds the libraries, and its own copy of each tokenizer and fitted table.
_PROCESS_BYTES = 1_000_000_000
# A process takes a second to start, in which one process would get through about this much data.
_LEAST_BYTES_FOR_PROCESSES = 1 << 30


def fit_threads(pipeline: beam.Pipeline) -> None:
    """Settle what 0 workers stands for. Beam would count the host's cores, whatever share of them is ours."""
    direct, limit = pipeline.options.view_as(DirectOptions), machine.memory_limit()
    if direct.direct_num_workers < 0:
        raise TensorError(f"--direct_num_workers cannot be {direct.direct_num_workers}. Give 0 for one on each core.")
    thread_bytes = _thread_bytes(pipeline)
    room = limit.spare // thread_bytes
    threads = direct.direct_num_workers = direct.direct_num_workers or max(1, min(machine.cores(), room))
    # The kernel kills a process that passes its container's limit, and leaves it no last word.
    if threads > room and runs_locally(pipeline):
        warn(
            f"On a large input this job may take {format_bytes(limit.least + threads * thread_bytes)}, and "
            f"{limit.name} is {format_bytes(limit.bytes)}. "
            f"Lower --tensor_chunk_bytes{' or --direct_num_workers' * (threads > 1)}."
        )


def count_processes(pipeline: beam.Pipeline, plan: Plan) -> int:
    """Return how many processes share the threads, the launcher included."""
    threads: int = pipeline.options.view_as(DirectOptions).direct_num_workers
    if (chosen := tensor_options(pipeline).tensor_processes) is not None:
        return min(check_count("--tensor_processes", chosen), threads)
    if max(node.facts.size or 0 for node in plan.nodes) < _LEAST_BYTES_FOR_PROCESSES:
        return 1
    wanted = -(-min(threads, machine.cores()) // _THREADS_PER_PROCESS)
    spare = machine.memory_limit().spare - threads * _thread_bytes(pipeline)
    return min(wanted, 1 + max(0, spare) // _PROCESS_BYTES)


def _thread_bytes(pipeline: beam.Pipeline) -> int:
    return _CHUNKS_PER_THREAD * settings_of(pipeline).chunk_bytes
