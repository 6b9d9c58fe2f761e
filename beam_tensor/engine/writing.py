"""Staging a job's outputs on the workers, and committing them as one."""

import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import apache_beam as beam
import pyarrow as pa
import pyarrow.parquet as pq
from apache_beam.io.filesystems import FileSystems
from apache_beam.pvalue import AsList

from beam_tensor.arrow.schemas import unify_unordered
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.coverage import rows_missing
from beam_tensor.chunks.outline import Outline
from beam_tensor.engine import checkpoint, cleanup, progress
from beam_tensor.engine.apply import Apply, Applying, apply, count_in_metrics
from beam_tensor.engine.beam_store import store_for
from beam_tensor.engine.exchange.share import funnel, share
from beam_tensor.engine.flushing import await_flushes, forget_flushes, store_that_flushes_later
from beam_tensor.engine.options import runs_locally
from beam_tensor.engine.provenance import InputList, provenance
from beam_tensor.errors import TensorError
from beam_tensor.storage.outputs import commit
from beam_tensor.storage.outputs.commit_plan import CommitPlan, StagedOutput, plan_commit
from beam_tensor.storage.outputs.destination import Destination, check_destination
from beam_tensor.storage.outputs.staging import (
    Output,
    StagedFile,
    StagedShard,
    check_storable,
    restage,
    stage,
    stage_file,
)


class _Expected(NamedTuple):
    """What is known of one output before the job runs."""

    has_rows: bool
    empty: Chunk | None
    inputs: InputList | None


class Member(NamedTuple):
    """The numbered chunks of one output, what is known of them, and the files that they came from."""

    chunks: beam.PCollection
    outline: Outline
    inputs: InputList | None


def write(
    destination: Destination,
    members: Sequence[Member],
    fitted: Mapping[str, beam.PCollection],
    paths_read: Sequence[str],
    job: dict[str, Any] | None,
) -> beam.PCollection:
    """Write each of the destination's members, and the fitted tables. Returns one dict: each folder's manifest."""
    pipeline = members[0].chunks.pipeline
    check_destination(store_for, destination, paths_read)
    writer, staged, expected = _Writer(destination), [], []
    for index, (output, (chunks, outline, inputs)) in enumerate(zip(destination.members, members, strict=True)):
        tag = index or ""
        if outline.schema is not None:
            check_storable(output.format, outline.schema)
        expected.append(_Expected(bool(outline.rows), outline.empty_chunk(), inputs))
        shards = chunks | f"Stage{tag}" >> Apply(_Staging(partial(writer.stage, output))).with_output_types(StagedShard)
        keyed = shards | f"Schemas{tag}" >> apply(_schema_of, tuple[bytes, int]) | f"Group{tag}" >> beam.GroupByKey()
        schemas = keyed | f"Distinct{tag}" >> apply(_key_of, bytes)
        agreed = shards | f"Agree{tag}" >> apply(partial(writer.agree, output), StagedShard, AsList(schemas))
        staged.append(funnel(agreed, f"Funnel{tag}"))
    for index, tables in enumerate(fitted.values()):
        staged.append(tables | f"StageFitted{index}" >> apply(writer.stage_fitted, StagedFile))
    if runs_locally(pipeline):
        stop = commit.complete_if_begun if checkpoint.folder_of(pipeline) else commit.abandon
        cleanup.at_exit(destination.run, partial(stop, store_for, destination))

    make_plan = partial(writer.plan, expected, list(fitted), provenance(job))
    # From an impulse, so that the manifest is written even if there was no element at all.
    plan = pipeline | beam.Impulse() | "Plan" >> apply(make_plan, CommitPlan, *map(AsList, staged))
    placed = share(plan | "Begin" >> apply(writer.begin, _Share), "Share") | "Place" >> apply(writer.place, int)
    return plan | "Finish" >> apply(writer.finish, dict[str, Any], AsList(placed))


class _Staging(Applying):
    def start_bundle(self) -> None:
        forget_flushes()

    def finish_bundle(self) -> None:
        await_flushes()


class _Share(NamedTuple):
    task: commit.Task
    out_of: int


@dataclass(frozen=True)
class _Writer:
    destination: Destination

    def stage(self, output: Output, chunk: Chunk) -> Iterator[StagedShard]:
        with cleanup.writing_to(output.run):
            shard = stage(store_that_flushes_later(output.folder), output, chunk)
        _keep(output.folder, shard.files)
        count_in_metrics(shard.summary.tally - chunk.tally)
        progress.advance("write", len(chunk), chunk.numbering.rows)
        yield shard

    def agree(self, output: Output, shard: StagedShard, schemas: list[bytes]) -> Iterator[StagedShard]:
        schema = unify_unordered(pa.ipc.read_schema(pa.py_buffer(schema)) for schema in schemas)
        with cleanup.writing_to(output.run):
            agreed = restage(store_for(output.folder), output, shard, schema)
        if agreed is not shard:
            _keep(output.folder, agreed.files)
        yield agreed

    def stage_fitted(self, table: pa.Table) -> Iterator[StagedFile]:
        folder, run = self.destination.fitted_folder, self.destination.run
        with cleanup.writing_to(run):
            file = stage_file(store_for(folder), folder, run, partial(pq.write_table, table, compression="zstd"))
        _keep(folder, [file])
        yield file

    def plan(
        self, expected: Sequence[_Expected], names: Sequence[str], shared: Mapping[str, Any], _: bytes, *staged: Any
    ) -> Iterator[CommitPlan]:
        shards, fitted = staged[: len(expected)], staged[len(expected) :]
        # Prism starts each step here even after an earlier one has failed.
        if not all(fitted) or any(one.has_rows and not some for one, some in zip(expected, shards, strict=True)):
            raise rows_missing(0)
        with cleanup.writing_to(self.destination.run):
            outputs = list(map(_complete, self.destination.members, expected, shards))
        yield plan_commit(self.destination, outputs, {n: f for n, (f,) in zip(names, fitted, strict=True)}, shared)

    def begin(self, plan: CommitPlan) -> Iterator[_Share]:
        with cleanup.writing_to(self.destination.run):
            tasks = commit.begin(store_for, self.destination, plan) or [commit.Task(self.destination.root)]
        yield from (_Share(task, len(tasks)) for task in tasks)

    def place(self, part: _Share) -> Iterator[int]:
        with cleanup.writing_to(self.destination.run):
            commit.place(store_for, self.destination, part.task)
        yield part.out_of

    def finish(self, plan: CommitPlan, placed: list[int]) -> Iterator[dict[str, Any]]:
        if set(placed) != {len(placed)}:
            raise TensorError(f"Not every shard was put in place in {self.destination.root}. Run the job again.")
        with cleanup.writing_to(self.destination.run):
            commit.finish(store_for, self.destination, plan)
        for folder in plan.manifests:
            FileSystems.report_sink_lineage(folder)
        yield {folder: json.loads(text) for folder, text in plan.manifests.items()}


def _keep(folder: str, files: Sequence[StagedFile]) -> None:
    for file in files:
        checkpoint.wrote(f"{folder}/{file.name}", file.checksum)


def _schema_of(shard: StagedShard) -> Iterator[tuple[bytes, int]]:
    yield shard.stored.schema.serialize().to_pybytes(), 0


def _key_of(group: tuple[bytes, Any]) -> Iterator[bytes]:
    yield group[0]


def _complete(output: Output, expected: _Expected, shards: list[StagedShard]) -> StagedOutput:
    """Stage what no chunk brings: the list of inputs, and a shard to carry the schema if there was no chunk."""
    store = store_for(output.folder)
    if not shards and expected.empty is not None:
        shards = [stage(store, output, expected.empty)]
    inputs, packed = expected.inputs or (None, None)
    if packed is None:
        return StagedOutput(shards, inputs)
    return StagedOutput(
        shards, inputs, stage_file(store, output.folder, output.run, lambda sink: sink.write(zlib.decompress(packed)))
    )
