"""`Map` and `Zip` on Beam."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.pvalue import AsIter

from beam_tensor.arrow.memory import release_freed
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.cutting import Cut
from beam_tensor.engine.apply import Control
from beam_tensor.engine.exchange.blocks import as_batch, read_block, read_chunk, write_blocks, write_chunk
from beam_tensor.engine.exchange.spool import Spool
from beam_tensor.engine.late_cut import LateCut
from beam_tensor.engine.lowered import Lowered, with_metrics
from beam_tensor.engine.reading import reader_of
from beam_tensor.engine.scope import Function, Outputs, Scope
from beam_tensor.plan.account import Account
from beam_tensor.plan.graph import Node
from beam_tensor.plan.operations.map import Fetch, Map, Zip, map_chunk, with_tables
from beam_tensor.plan.operations.sources import is_deferred
from beam_tensor.steps.step import RowStage


def lower_map(op: Map, node: Node, scope: Scope, cut: LateCut, rows: Lowered) -> Lowered:
    function = cut.bind(_map, op.stage, with_metrics(op.account), _pending_id(node))
    if op.side_inputs:
        outputs = _with_side_inputs(scope, node, rows.main, function, op.side_inputs)
    elif op.dead_letters:
        outputs = scope.map_tagged(rows.main, "Apply", function, Chunk)
    else:
        return Lowered(scope.map(rows.main, "Apply", function, Chunk))
    return Lowered(outputs.main, (outputs.dead_letters,) * len(op.dead_letters))


def lower_zip(op: Zip, node: Node, scope: Scope, cut: LateCut, rows: Lowered, *fitted: Lowered) -> Lowered:
    """The local runners would copy a large side input many times, so the tables are broadcast in spill files."""
    plain = scope.uncached()
    spool = plain.spool() if node.facts.is_finite else Spool(None)
    tables = plain.flatten([tables.main for tables in fitted], "Tables")
    fetches = plain.map(tables, "Broadcast", partial(_broadcast, op.table_names, spool), object)
    stages = [(stage, with_metrics(account), name) for stage, account, name in op.stages]
    if scope.cache:
        scope = replace(scope, cache=replace(scope.cache, side_inputs_vary=False))
    function = cut.bind(_zip, stages, node.key, _pending_id(node))
    if is_deferred(node.inputs[0]):
        read_first = partial(_on_read, reader_of(node.inputs[0]), function)
        outputs = scope.map_tagged(rows.main, "Apply", read_first, Chunk, AsIter(fetches))
    else:
        outputs = _with_side_inputs(scope, node, rows.main, function, [AsIter(fetches)])
    plain.remove_after(outputs.control, spool, "RemoveBroadcast")
    return Lowered(outputs.main, (outputs.dead_letters,) * len(op.maps[-1].dead_letters))


def _pending_id(node: Node) -> str | None:
    return node.key if node.facts.has_order else None


def _with_side_inputs(
    scope: Scope, node: Node, chunks: beam.PCollection, function: Function, side_inputs: Sequence[Any]
) -> Outputs:
    """The local runners keep in memory what waits for a side input, so it waits in spill files."""
    if not node.facts.is_finite or (spool := scope.spool()).folder is None:
        return scope.map_tagged(chunks, "Apply", function, Chunk, *side_inputs)
    blocks = scope.map(chunks, "Hold", partial(_hold, spool), bytes)
    outputs = scope.map_tagged(blocks, "Apply", partial(_on_held, function), Chunk, *side_inputs)
    scope.remove_after(outputs.control, spool, "RemoveHeld")
    return outputs


def _map(
    stage: RowStage, account: Account, pending_id: str | None, cut: Cut, chunk: Chunk, *side_inputs: Any
) -> Iterator[Any]:
    return map_chunk([(stage, account, side_inputs)], pending_id, cut, chunk)


def _zip(
    stages: Sequence[tuple[RowStage, Account, str]],
    key: str,
    pending_id: str | None,
    cut: Cut,
    chunk: Chunk,
    fetches: Iterable[tuple[str, Fetch]],
) -> Iterator[Any]:
    return map_chunk(with_tables(stages, key, fetches), pending_id, cut, chunk)


def _hold(spool: Spool, chunk: Chunk) -> Iterator[bytes]:
    yield write_chunk(chunk, spool)


def _on_held(function: Callable[..., Iterable[Any]], block: bytes, *side_inputs: Any) -> Iterator[Any]:
    yield from function(read_chunk(block), *side_inputs)
    yield Control(None)


def _on_read(read: Function, function: Function, task: Any, *side_inputs: Any) -> Iterator[Any]:
    for chunk in read(task):
        yield from function(chunk, *side_inputs)
    yield Control(None)


def _broadcast(wanted: Sequence[str], spool: Spool, named: tuple[str, pa.Table]) -> Iterator[tuple[str, Fetch]]:
    name, table = named
    if name in wanted:
        release_freed(size := table.nbytes)
        (block,) = write_blocks([(as_batch(table), None)], spool)
        release_freed(size)
        yield name, partial(_fetch, size, block)


def _fetch(size: int, block: bytes) -> pa.Table:
    release_freed(size)
    return pa.Table.from_batches([read_block(block)[0]])
