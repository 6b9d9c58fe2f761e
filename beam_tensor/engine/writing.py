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
from beam_tensor.engine import cache, cleanup, progress
from beam_tensor.engine.apply import Applying, count_in_metrics
from beam_tensor.engine.exchange.share import funnel, share
from beam_tensor.engine.flushing import await_flushes, forget_flushes, store_that_flushes_later
from beam_tensor.engine.late_cut import LateCut
from beam_tensor.engine.lowered import Lowered
from beam_tensor.engine.options import runs_locally
from beam_tensor.engine.provenance import InputList, input_list, paths_read, provenance
from beam_tensor.engine.scope import Scope
from beam_tensor.errors import TensorError
from beam_tensor.plan.graph import Node
from beam_tensor.plan.lineage import files_of
from beam_tensor.plan.operations.sinks import Sink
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
    restage,
    stage,
    stage_file,
)
from beam_tensor.storage.stores import store_for


class _Expected(NamedTuple):
    """What is known of one output before the job runs."""

    has_rows: bool
    empty: Chunk | None
    inputs: InputList | None


def lower_sink(op: Sink, node: Node, scope: Scope, cut: LateCut, *inputs: Lowered) -> Lowered:
    """Write each of the destination's members, and the fitted tables. Gives one dict: each folder's manifest."""
    destination, pipeline, plain = op.destination, scope.pipeline, scope.uncached()
    keeps_shards = bool(scope.cache and scope.cache.cache.keeps_shards)
    check_destination(store_for, destination, paths_read(pipeline))
    writer, members = _Writer(destination), zip(destination.members, node.row_inputs, inputs, strict=False)
    # Steps that start from this run even if there was no element at all, so a manifest is always written.
    start, staged, expected = plain.impulse(), [], []
    for index, (output, rows, chunks) in enumerate(members):
        inner = (scope if keeps_shards else plain).inner(f"Output{index}")
        staged.append(_stage(inner, writer, output, chunks.main, start))
        expected.append(_Expected(bool(rows.facts.rows), rows.facts.empty_chunk(), input_list(files_of(rows))))
    if tables := [tables.main for tables in inputs[len(destination.members) :]]:
        stage_fitted = partial(writer.stage_fitted, op.tables)
        staged.append(plain.map(plain.flatten(tables, "Fitted"), "StageFitted", stage_fitted, tuple[str, StagedFile]))
    if runs_locally(pipeline):
        stop = commit.complete_if_begun if keeps_shards else commit.abandon
        cleanup.at_exit(destination.run, partial(stop, store_for, destination))

    shared = provenance(op.job)
    if op.input_schemas is not None:
        shared["input_schema"] = {name: encode_schema(schema) for name, schema in op.input_schemas.items()}
    make_plan = partial(writer.plan, expected, len(op.tables), op.files, shared)
    plan = plain.map(start, "Plan", make_plan, CommitPlan, *map(AsList, staged))
    placed = plain.map(share(plain.map(plan, "Begin", writer.begin, _Share), "Share"), "Place", writer.place, int)
    return Lowered(plain.map(plan, "Finish", writer.finish, dict[str, Any], AsList(placed)))


def _stage(
    scope: Scope, writer: "_Writer", output: Output, chunks: beam.PCollection, start: beam.PCollection
) -> beam.PCollection:
    """Return the staged shards of one output, with one schema and of the size that it asks for."""
    plain, label = scope.uncached(), scope.prefix
    staging = _Staging(scope.cached("Stage", partial(writer.stage, output), StagedShard))
    shards = chunks | f"{label}Stage" >> beam.ParDo(staging).with_output_types(StagedShard)
    groups = plain.group(plain.map(shards, "Schemas", _schema_of, tuple[bytes, int]), "BySchema")
    schemas = AsList(plain.map(groups, "Distinct", _key_of, bytes))
    staged = funnel(scope.map(shards, "Agree", partial(writer.agree, output), StagedShard, schemas), f"{label}Funnel")
    if not output.shard_bytes:
        return staged
    runs = plain.map(start, "Groups", partial(_groups, output.shard_bytes), _Group, AsList(staged))
    joined = scope.map(share(runs, f"{label}Share"), "Join", partial(writer.join, output), StagedShard)
    return funnel(joined, f"{label}FunnelJoined")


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
            store = store_that_flushes_later(output.folder, reads_back=bool(output.shard_bytes))
            shard = stage(store, output, chunk)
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

    def stage_fitted(self, saved: Mapping[str, str], named: tuple[str, pa.Table]) -> Iterator[tuple[str, StagedFile]]:
        folder, run = self.destination.fitted_folder, self.destination.run
        for stem in [stem for stem, name in saved.items() if name == named[0]]:
            with cleanup.writing_to(run):
                file = stage_file(store_for(folder), folder, run, partial(pq.write_table, named[1], compression="zstd"))
            yield f"{stem}.parquet", file

    def plan(
        self,
        expected: Sequence[_Expected],
        table_count: int,
        files: Mapping[str, Attachment],
        shared: Mapping[str, Any],
        _: bytes,
        *staged: Any,
    ) -> Iterator[CommitPlan]:
        shards, tables = staged[: len(expected)], dict(*staged[len(expected) :])
        # Prism starts each step here even after an earlier one has failed.
        lacks_shards = any(one.has_rows and not some for one, some in zip(expected, shards, strict=True))
        if lacks_shards or len(tables) < table_count:
            raise rows_missing(0)
        with cleanup.writing_to(self.destination.run):
            outputs = list(map(_complete, self.destination.members, expected, shards))
            further = {name: self._stage_further(content) for name, content in files.items()}
        yield plan_commit(self.destination, outputs, tables | further, shared)

    def _stage_further(self, content: Attachment) -> StagedFile:
        folder, data = self.destination.fitted_folder, content.read()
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
        cache.wrote(f"{folder}/{file.name}", file.checksum)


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
