"""The sources on Beam. The launcher has planned a read, and workers share its tasks."""

import os
import pickle
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import apache_beam as beam
import pyarrow as pa
import xxhash
from apache_beam.io.filesystems import FileSystems

from beam_tensor.arrow.dictionaries import with_dictionary_types, with_own_dictionaries
from beam_tensor.arrow.schemas import PortableSchema
from beam_tensor.chunks.chunk import Chunk, Numbering, Source
from beam_tensor.chunks.cutting import Cut
from beam_tensor.engine import progress
from beam_tensor.engine.apply import count_in_metrics
from beam_tensor.engine.coders import NamedTable
from beam_tensor.engine.exchange.share import share
from beam_tensor.engine.late_cut import LateCut
from beam_tensor.engine.lowered import Lowered
from beam_tensor.engine.provenance import remember_paths
from beam_tensor.engine.scope import Scope
from beam_tensor.errors import TensorError
from beam_tensor.plan.graph import Node
from beam_tensor.plan.operations.sources import Generate, Load, Read, load_table
from beam_tensor.steps.rows import RowsStep
from beam_tensor.storage.inputs.counting import ByteRange, CountedRange, count_range, ranges_to_count, with_counts
from beam_tensor.storage.inputs.listing import printable
from beam_tensor.storage.inputs.options import ReadOptions
from beam_tensor.storage.inputs.plan import InputFile, count_rows, decoded_size, plan_read
from beam_tensor.storage.inputs.read import read_task
from beam_tensor.storage.inputs.tasks import ReadTask, read_tasks
from beam_tensor.storage.stores import store_for

# Dataflow takes job graphs of up to 10 MB. A larger plan is made again on a worker rather than sent.
_MAX_PLAN_BYTES = 1 << 20
_MAX_LINEAGE_PATHS = 100
# One worker makes all that later steps add to a generated chunk, so those stay short even while their rows are small.
_MAX_GENERATED_ROWS = 2**18
# Past this many generated chunks, each task makes several.
_MAX_GENERATING_TASKS = 2**14

_Span = tuple[int, int, int]  # a task's first row, its end, and the rows in each of its chunks

# Gives the planned files on a worker.
Files = Callable[[], list[InputFile]]


@dataclass(frozen=True)
class _Input:
    id: str
    paths: tuple[str, ...]
    options: ReadOptions
    schema: PortableSchema
    chunk_bytes: int
    dictionaries: tuple[str, ...]


@dataclass(frozen=True)
class _Work:
    """A task, the totals that every chunk carries, and the cut that it was made for."""

    task: ReadTask
    rows: int
    size: int
    files: int
    cut: Cut


def lower_read(op: Read, node: Node, scope: Scope, cut: LateCut) -> Lowered:
    plan, plain = op.files, scope.uncached()
    remember_paths(scope.pipeline, op.paths)
    input = _input_of(node)
    packed = zlib.compress(pickle.dumps(plan.files))
    fits = len(packed) <= _MAX_PLAN_BYTES
    files: Files = partial(_unpack, packed) if fits else partial(_plan_again, input, _fingerprint(plan.files))

    start = scope.impulse()
    if plan.rows is None:
        ranges = share(plain.map(start, "Ranges", partial(_ranges, input, files), ByteRange), "Share ranges")
        start = plain.group(plain.map(ranges, "Count", partial(_count, input), tuple[int, CountedRange]), "Counts")
    work = plain.map(start, "Plan", cut.bind(_counted_work if plan.rows is None else _work, input, files), _Work)
    tasks = share(work, "Share")
    return Lowered(tasks if op.is_deferred else scope.map(tasks, "Read", reader_of(node), Chunk))


def reader_of(node: Node) -> Callable[[Any], Iterator[Chunk]]:
    """Return the function that turns one of a `Read`'s tasks into chunks."""
    return partial(_read, _input_of(node))


def _input_of(node: Node) -> _Input:
    op = node.op
    assert isinstance(op, Read)
    return _Input(
        node.key, op.paths, op.files.options, PortableSchema(op.files.schema), op.cut.chunk_bytes, op.dictionaries
    )


def lower_generate(op: Generate, node: Node, scope: Scope, cut: LateCut) -> Lowered:
    spans = scope.uncached().map(scope.impulse(), "Plan", cut.bind(_spans, op.step.rows), _Span)
    return Lowered(scope.map(spans | beam.Reshuffle(), "Count", partial(_generate, op.step, node.key), Chunk))


def lower_load(op: Load, node: Node, scope: Scope, cut: LateCut) -> Lowered:
    load = partial(_load, op.table_name, op.path, op.restore)
    return Lowered(scope.uncached().map(scope.impulse(), "Load", load, NamedTable))


def _unpack(packed: bytes) -> list[InputFile]:
    files: list[InputFile] = pickle.loads(zlib.decompress(packed))
    return files


def _fingerprint(files: list[InputFile]) -> str:
    return xxhash.xxh3_128_hexdigest(repr(files).encode())


def _plan_again(input: _Input, fingerprint: str) -> list[InputFile]:
    files = plan_read(store_for(input.paths), input.paths, input.options, input.chunk_bytes).files
    if _fingerprint(files) != fingerprint:
        raise TensorError("Input files changed after the job was planned. Run it again once their writer has finished.")
    return files


def _ranges(input: _Input, files: Files, _: bytes) -> Iterator[ByteRange]:
    return ranges_to_count(store_for(input.paths[0]), files(), input.options, input.chunk_bytes)


def _count(input: _Input, range: ByteRange) -> Iterator[tuple[int, CountedRange]]:
    yield 0, count_range(store_for(input.paths[0]), input.options, input.chunk_bytes, range)


def _counted_work(input: _Input, files: Files, cut: Cut, counts: tuple[int, Iterable[CountedRange]]) -> Iterator[_Work]:
    return _work(input, lambda: with_counts(files(), input.options, counts[1]), cut, b"")


def _work(input: _Input, files: Files, cut: Cut, _: bytes) -> Iterator[_Work]:
    # A long list of files is reported as their folders, which is what Beam's own sources do.
    paths = input.paths if len(input.paths) <= _MAX_LINEAGE_PATHS else sorted(set(map(os.path.dirname, input.paths)))
    for path in paths[:_MAX_LINEAGE_PATHS]:
        FileSystems.report_source_lineage(printable(path))
    counted = files()
    rows, size = count_rows(counted), decoded_size(counted)
    return (_Work(task, rows, size, len(counted), cut) for task in read_tasks(counted, cut))


def _read(input: _Input, work: _Work) -> Iterator[Chunk]:
    source = Source(input.paths, input.options.format, work.files)
    numbering = Numbering(input.id, work.rows, work.size / max(1, work.rows), sources=(source,))
    store, schema = store_for(input.paths[0]), with_dictionary_types(input.schema.schema, input.dictionaries)
    for chunk in read_task(store, work.task, schema, input.options, numbering, work.cut):
        count_in_metrics(chunk.tally)
        yield chunk.with_table(with_own_dictionaries(chunk.table)) if input.dictionaries else chunk
        progress.advance("read", len(chunk), numbering.rows)


def _spans(rows: int, cut: Cut, _: bytes) -> Iterator[_Span]:
    span = min(cut.even_span(rows, cut.row_bytes or 0), cut.round_up(_MAX_GENERATED_ROWS))
    stride = span * max(1, -(-rows // (span * _MAX_GENERATING_TASKS)))
    for start in range(0, max(1, rows), stride):
        yield start, min(start + stride, rows), span


def _generate(step: RowsStep, id: str, task: _Span) -> Iterator[Chunk]:
    first, end, span = task
    # A data set of no rows still has one chunk, which carries its schema.
    for start in range(first, max(1, end), span):
        chunk = step.chunk(id, start, min(start + span, end))
        count_in_metrics(chunk.tally)
        yield chunk
        progress.advance("read", len(chunk), step.rows)


def _load(name: str, path: str, restore: Callable[[pa.Table], pa.Table], _: bytes) -> Iterator[NamedTable]:
    yield NamedTable((name, load_table(path, restore)))
