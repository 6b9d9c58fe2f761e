"""`Spread`, `Materialize` and `NumberPanes` on Beam: each is one GroupByKey of whole chunks."""

import uuid
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from beam_tensor.arrow.conform import concatenate
from beam_tensor.arrow.sizes import row_bytes
from beam_tensor.chunks.chunk import PANE, Chunk, Numbering
from beam_tensor.chunks.cutting import Cut
from beam_tensor.chunks.facts import require_unbatched
from beam_tensor.chunks.tally import Count
from beam_tensor.engine.apply import Control
from beam_tensor.engine.exchange.blocks import read_chunk, write_chunk
from beam_tensor.engine.exchange.spool import Spool
from beam_tensor.engine.late_cut import LateCut
from beam_tensor.engine.lowered import Lowered
from beam_tensor.engine.scope import Scope
from beam_tensor.errors import TensorError
from beam_tensor.plan.graph import Node
from beam_tensor.plan.operations.regroup import Materialize, NumberPanes, Spread
from beam_tensor.plan.routing import as_table, from_table
from beam_tensor.steps.number import sort_keys, sorted_order


def lower_regroup(op: Spread | Materialize, node: Node, scope: Scope, cut: LateCut, rows: Lowered) -> Lowered:
    spool = scope.spool()
    write = partial(_write_parts, op.cut, spool) if isinstance(op, Spread) else partial(_write, spool)
    groups = scope.group(scope.map(rows.main, "Write", write, tuple[bytes, bytes]), "Move")
    outputs = scope.map_tagged(groups, "Read", _read, Chunk)
    scope.remove_after(outputs.control, spool, "RemoveSpill")
    return Lowered(outputs.main)


def lower_panes(op: NumberPanes, node: Node, scope: Scope, cut: LateCut, rows: Lowered) -> Lowered:
    """A pane meets on one worker, because the stages of a distributed sort would not stay in step under triggers."""
    if rows.main.windowing.is_default():
        raise TensorError("Batch needs unbounded input to be in windows. Put beam.WindowInto before it.")
    panes = scope.group(scope.map(rows.main, "Key", _under_one_key, tuple[int, Chunk]), "Move")
    return Lowered(scope.map(panes, "Order", partial(_order, op.cut), Chunk))


def _write(spool: Spool, chunk: Chunk) -> Iterator[tuple[bytes, bytes]]:
    yield uuid.uuid4().bytes, write_chunk(chunk, spool)


def _write_parts(cut: Cut, spool: Spool, chunk: Chunk) -> Iterator[tuple[bytes, bytes]]:
    pending = replace(chunk, replaces=chunk.extent) if chunk.numbering.id else chunk
    for part in cut.split(pending, row_bytes(chunk.table)):
        yield from _write(spool, part)


def _read(group: tuple[bytes, Iterable[bytes]]) -> Iterator[Any]:
    yield from map(read_chunk, group[1])
    yield Control(None)


def _under_one_key(chunk: Chunk) -> Iterator[tuple[int, Chunk]]:
    require_unbatched("Batch", chunk.batches is not None)
    yield 0, chunk


def _order(cut: Cut, group: tuple[int, Iterable[Chunk]]) -> Iterator[Chunk]:
    chunks = sorted(group[1], key=lambda chunk: chunk.offset)
    if not chunks:
        return
    table = concatenate([as_table(chunk) for chunk in chunks]).combine_chunks()
    pane = from_table(table, Numbering(PANE, table.num_rows, 0))
    if not chunks[0].numbering.id:
        pane = pane.take(sorted_order(sort_keys(pane.table, ())))
    tally = sum((chunk.tally for chunk in chunks), Counter[Count]())
    yield from cut.split(pane.with_counts(tally), row_bytes(pane.table))
