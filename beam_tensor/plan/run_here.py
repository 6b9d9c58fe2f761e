"""Running a plan in this thread and in memory, for previews, serving and tests. Each data set is one chunk."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import singledispatch
from typing import Any

import numpy as np
import pyarrow as pa

from beam_tensor.arrow.conform import concatenate
from beam_tensor.chunks.chunk import Chunk, Numbering, Source
from beam_tensor.chunks.cutting import UNCUT, Cut
from beam_tensor.chunks.tally import Count, count_input
from beam_tensor.plan import routing
from beam_tensor.plan.account import DeadLetter
from beam_tensor.plan.graph import Node, Operation, Plan
from beam_tensor.plan.locating import locating
from beam_tensor.plan.operations.exchange import Exchange, Scan
from beam_tensor.plan.operations.fit import Fit, LoadAll
from beam_tensor.plan.operations.lookup import Lookup, answered_here
from beam_tensor.plan.operations.map import Map, Zip, map_chunk, with_tables
from beam_tensor.plan.operations.regroup import Materialize, Spread
from beam_tensor.plan.operations.sinks import DeadLetters
from beam_tensor.plan.operations.sources import Generate, Load, Read, load_table
from beam_tensor.storage.inputs.counting import counted_here
from beam_tensor.storage.inputs.plan import ReadPlan
from beam_tensor.storage.inputs.read import read_task
from beam_tensor.storage.inputs.tasks import read_tasks
from beam_tensor.storage.store import Store
from beam_tensor.storage.stores import store_for


@dataclass(frozen=True)
class Result:
    """What a node gives: rows, with the dead letters of its stage, or else fitted tables by name."""

    chunk: Chunk = field(default_factory=lambda: Chunk(pa.table({})))
    dead_letters: Sequence[pa.Table] = ()
    tables: Mapping[str, pa.Table] = field(default_factory=dict)
    # Tells this result from every other, for the stages that keep what they prepare from a table.
    token: object = field(default_factory=object)


def run_here(plan: Plan, given: Mapping[Node, Result] | None = None) -> dict[Node, Result]:
    """Return the result of every node. Those in `given` are taken from there, such as the rows of a `Given` source.

    Rows keep the order that they are given in, and always have positions, so the plan needs no passes.
    """
    results = dict(given or {})
    for node in plan.nodes:
        if node not in results:
            results[node] = run_node(node, *(results[input] for input in node.inputs))
    return results


def run_node(node: Node, *inputs: Result) -> Result:
    return _run(node.op, node, *inputs)


def whole(chunks: Iterable[Chunk], id: str) -> Chunk:
    """Join the consecutive chunks of one data set, and number their rows from 0."""
    first, *others = parts = list(chunks)
    if others:
        joined = routing.from_table(concatenate([routing.as_table(part) for part in parts]), first.numbering)
        sizes = [np.diff(part.batches) for part in parts if part.batches is not None]
        batches = np.concatenate([[0], *sizes]).cumsum() if sizes else None
        first = replace(joined, batches=batches, tally=sum((part.tally for part in parts), Counter[Count]()))
    return replace(first, offset=0, numbering=replace(first.numbering, id=id, rows=len(first)), replaces=None)


def read_here(node: Node, most_rows: float = float("inf")) -> Chunk:
    """Return the first rows of a `Read` or `Generate` source."""
    if isinstance(op := node.op, Generate):
        return whole([op.step.chunk(node.key, 0, int(min(op.step.rows, most_rows)))], node.key)
    assert isinstance(op, Read)
    store = store_for(op.paths)
    files = counted_here(store, op.files, op.cut.chunk_bytes)
    return read_files(
        store, files, Source(op.paths, files.options.format, len(files.files)), node.key, op.cut, most_rows
    )


def read_files(store: Store, files: ReadPlan, source: Source, id: str, cut: Cut, most_rows: float) -> Chunk:
    """Return the first rows of some files whose rows have been counted."""
    chunks, rows = list[Chunk](), 0
    numbering = Numbering(id, 0, files.size / max(1, files.rows or 0), sources=(source,))
    for task in read_tasks(files.files, cut):
        for chunk in read_task(store, task, files.schema, files.options, numbering, cut):
            if rows + len(chunk) >= most_rows:
                last = chunk.part(0, int(most_rows) - rows)
                return whole([*chunks, replace(last, tally=count_input(last.table))], id)
            chunks.append(chunk)
            rows += len(chunk)
    return whole(chunks, id)


@singledispatch
def _run(op: Operation, node: Node, *inputs: Result) -> Result:
    raise TypeError(f"{op.name} cannot run in memory.")


@_run.register
def _source(op: Read | Generate, node: Node) -> Result:
    return Result(read_here(node))


@_run.register
def _load(op: Load, node: Node) -> Result:
    return Result(tables={op.table_name: load_table(op.path, op.restore)})


@_run.register
def _load_all(op: LoadAll, node: Node) -> Result:
    return Result(tables=dict(op.tables()))


@_run.register
def _regroup(op: Spread | Materialize, node: Node, rows: Result) -> Result:
    return Result(rows.chunk)


@_run.register
def _map(op: Map, node: Node, rows: Result) -> Result:
    return _sorted_out(map_chunk([(op.stage, op.account, op.side_inputs)], node.key, UNCUT, rows.chunk), node)


@_run.register
def _zip(op: Zip, node: Node, rows: Result, *fitted: Result) -> Result:
    tables = [item for result in fitted for item in result.tables.items()]
    fetches = [(name, lambda table=table: table) for name, table in tables]
    # One plan may be run on other rows, which fit other tables under the same key.
    token = (node.key, *(result.token for result in fitted))
    return _sorted_out(map_chunk(with_tables(op.stages, token, fetches), node.key, UNCUT, rows.chunk), node)


@_run.register
def _exchange(op: Exchange | Scan, node: Node, *inputs: Result) -> Result:
    account, dead_letters = op.account, list[DeadLetter]()

    def settle(chunk: Chunk) -> Chunk:
        dead_letters.extend(account.dead_letters(chunk, is_first=True))
        return account.close(chunk)

    names = op.input_names if isinstance(op, Exchange) else ("the input",)
    chunks = {name: [account.open(rows.chunk)] for name, rows in zip(names, inputs, strict=True)}
    return _sorted_out([*routing.redistribute_inputs(op.stage, chunks, UNCUT, settle), *dead_letters], node)


@_run.register
def _lookup(op: Lookup, node: Node, rows: Result) -> Result:
    account = op.account
    with locating(rows.chunk):
        waiting, questions = op.stage.ask(account.open(rows.chunk))
    return Result(account.close(answered_here(op.stage, waiting, questions)))


@_run.register
def _fit(op: Fit, node: Node, rows: Result, *loaded: Result) -> Result:
    extended, tables = {name: table for result in loaded for name, table in result.tables.items()}, {}
    for estimator in op.estimators:
        step = estimator.step
        with locating(rows.chunk):
            summaries = [step.summarise(rows.chunk)]
        if estimator.name in extended:
            summaries.append(step.summarise_loaded(extended[estimator.name]))
        tables[estimator.name] = step.finish(step.select([step.merge(summaries)]))
    return Result(tables=tables)


@_run.register
def _dead_letters(op: DeadLetters, node: Node, *stages: Result) -> Result:
    return Result(dead_letters=[table for stage in stages for table in stage.dead_letters])


def _sorted_out(outputs: Iterable[Any], node: Node) -> Result:
    outputs = list(outputs)
    dead_letters = [output.table for output in outputs if isinstance(output, DeadLetter)]
    return Result(whole((output for output in outputs if isinstance(output, Chunk)), node.key), dead_letters)
