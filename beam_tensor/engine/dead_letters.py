"""`DeadLetters` and `FromTables` on Beam."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pyarrow as pa

from beam_tensor.chunks.chunk import Chunk
from beam_tensor.engine.apply import count_in_metrics
from beam_tensor.engine.exchange.blocks import read_chunk, write_chunk
from beam_tensor.engine.exchange.spool import Spool
from beam_tensor.engine.late_cut import LateCut
from beam_tensor.engine.lowered import Lowered
from beam_tensor.engine.scope import Scope
from beam_tensor.plan.graph import Node
from beam_tensor.plan.operations.sinks import DeadLetters, FromTables
from beam_tensor.plan.plain_tables import as_chunk


def lower_dead_letters(op: DeadLetters, node: Node, scope: Scope, cut: LateCut, *stages: Lowered) -> Lowered:
    """Tables from several places are flattened by reference, since the local runners would hold them in memory."""
    places, scope = [tables for stage in stages for tables in stage.dead_letters], scope.uncached()
    if len(places) <= 1:
        return Lowered(places[0] if places else scope.map(stages[0].main, "None", _none, pa.Table))
    spool = scope.spool() if node.facts.is_finite else Spool(None)
    blocks = [scope.map(tables, f"Write{index}", partial(_write, spool), bytes) for index, tables in enumerate(places)]
    tables = scope.map(scope.flatten(blocks, "Join"), "Read", _read, pa.Table)
    scope.remove_after(tables, spool, "RemoveSpill")
    return Lowered(tables)


def lower_from_tables(op: FromTables, node: Node, scope: Scope, cut: LateCut, tables: Lowered) -> Lowered:
    return Lowered(scope.map(tables.main, "Wrap", _as_chunks, Chunk))


def _none(_: Any) -> Iterator[pa.Table]:
    return iter(())


def _write(spool: Spool, table: pa.Table) -> Iterator[bytes]:
    yield write_chunk(Chunk(table), spool)


def _read(block: bytes) -> Iterator[pa.Table]:
    yield read_chunk(block).table


def _as_chunks(table: pa.Table) -> Iterator[Chunk]:
    chunk = as_chunk(table)
    count_in_metrics(chunk.tally)
    yield chunk
