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
from beam_tensor.steps.attachment import Attachment
from beam_tensor.storage.outputs import commit
from beam_tensor.storage.outputs.commit_plan import CommitPlan, StagedOutput, plan_commit
from beam_tensor.storage.outputs.destination import Destination, check_destination
from beam_tensor.storage.outputs.joining import group_shards, join
from beam_tensor.storage.outputs.manifest import encode_schema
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
    *,
    files: Mapping[str, bytes | Attachment] | None = None,
    input_schema: Mapping[str, pa.Schema] | None = None,
) -> beam.PCollection:
    """Write each of the destination's members, and the fitted tables. Returns one dict: each folder's manifest.

    `files` are committed in `_fitted/` under their names, beside each fitted table's `<name>.parquet`. An attachment is
    read on a worker. `input_schema` has the schema of each of the job's inputs by its name, for the manifests.
    """
    pipeline, files = members[0].chunks.pipeline, dict(files or {})
    table_names = [f"{name}.parquet" for name in fitted]
    if taken := sorted(files.keys() & {*table_names, "", ".", ".."}):
        raise TensorError(f"WriteTensors: {taken[0]!r} cannot name a further file in _fitted. Choose another name.")
    check_destination(store_for, destination, paths_read)
    writer, staged, expected = _Writer(destination), [], []
    # Steps that start from this run even if there was no element at all, so a manifest is always written.
    start = pipeline | beam.Impulse()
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
        if output.shard_bytes:
            group = partial(_groups, output.shard_bytes)
            groups = share(start | f"Groups{tag}" >> apply(group, _Group, AsList(staged[-1])), f"ShareGroups{tag}")
            joined = groups | f"Join{tag}" >> apply(partial(writer.join, output), StagedShard)
            staged[-1] = funnel(joined, f"FunnelJoined{tag}")
    for index, tables in enumerate(fitted.values()):
        staged.append(tables | f"StageFitted{index}" >> apply(writer.stage_fitted, StagedFile))
    if runs_locally(pipeline):
        stop = commit.complete_if_begun if checkpoint.folder_of(pipeline) else commit.abandon
        cleanup.at_exit(destination.run, partial(stop, store_for, destination))

    shared = provenance(job)
    if input_schema is not None:
        shared["input_schema"] = {name: encode_schema(schema) for name, schema in input_schema.items()}
    make_plan = partial(writer.plan, expected, table_names, files, shared)
    plan = start | "Plan" >> apply(make_plan, CommitPlan, *map(AsList, staged))
    placed = share(plan | "Begin" >> apply(writer.begin, _Share), "Share") | "Place" >> apply(writer.place, int)
    return plan | "Finish" >> apply(writer.finish, dict[str, Any], AsList(placed))


class _Staging(Applying):
    def start_bundle(self) -> None:
        forget_flushes()

    def finish_bundle(self) -> None:
        await_flushes()


@dataclass(frozen=True)
class _Group:
    shards: list[StagedShard]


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

    def join(self, output: Output, group: _Group) -> Iterator[StagedShard]:
        with cleanup.writing_to(output.run):
            joined = join(store_for(output.folder), output, group.shards)
        _keep(output.folder, joined.files)
        yield joined

    def stage_fitted(self, table: pa.Table) -> Iterator[StagedFile]:
        folder, run = self.destination.fitted_folder, self.destination.run
        with cleanup.writing_to(run):
            file = stage_file(store_for(folder), folder, run, partial(pq.write_table, table, compression="zstd"))
        _keep(folder, [file])
        yield file

    def plan(
        self,
        expected: Sequence[_Expected],
        names: Sequence[str],
        files: Mapping[str, bytes | Attachment],
        shared: Mapping[str, Any],
        _: bytes,
        *staged: Any,
    ) -> Iterator[CommitPlan]:
        shards, fitted = staged[: len(expected)], staged[len(expected) :]
        # Prism starts each step here even after an earlier one has failed.
        if not all(fitted) or any(one.has_rows and not some for one, some in zip(expected, shards, strict=True)):
            raise rows_missing(0)
        with cleanup.writing_to(self.destination.run):
            outputs = list(map(_complete, self.destination.members, expected, shards))
            further = {name: self._stage_further(content) for name, content in files.items()}
        tables = {name: file for name, (file,) in zip(names, fitted, strict=True)}
        yield plan_commit(self.destination, outputs, tables | further, shared)

    def _stage_further(self, content: bytes | Attachment) -> StagedFile:
        folder, data = self.destination.fitted_folder, content.read() if isinstance(content, Attachment) else content
        return stage_file(store_for(folder), folder, self.destination.run, lambda sink: sink.write(data))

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


def _groups(shard_bytes: int, _: bytes, shards: list[StagedShard]) -> Iterator[_Group]:
    return map(_Group, group_shards(shards, shard_bytes))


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
