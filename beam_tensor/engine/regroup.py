"""`Spread` and `Materialize` on Beam: each is one GroupByKey of whole chunks."""

import uuid
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from beam_tensor.arrow.sizes import row_bytes
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.cutting import Cut
from beam_tensor.engine.apply import Control
from beam_tensor.engine.exchange.blocks import read_chunk, write_chunk
from beam_tensor.engine.exchange.spool import Spool
from beam_tensor.engine.late_cut import LateCut
from beam_tensor.engine.lowered import Lowered
from beam_tensor.engine.scope import Scope
from beam_tensor.plan.graph import Node
from beam_tensor.plan.operations.regroup import Materialize, Spread


def lower_regroup(op: Spread | Materialize, node: Node, scope: Scope, cut: LateCut, rows: Lowered) -> Lowered:
    spool = scope.spool()
    write = partial(_write_parts, op.cut, spool) if isinstance(op, Spread) else partial(_write, spool)
    groups = scope.group(scope.map(rows.main, "Write", write, tuple[bytes, bytes]), "Move")
    outputs = scope.map_tagged(groups, "Read", _read, Chunk)
    scope.remove_after(outputs.control, spool, "RemoveSpill")
    return Lowered(outputs.main)


def _write(spool: Spool, chunk: Chunk) -> Iterator[tuple[bytes, bytes]]:
    yield uuid.uuid4().bytes, write_chunk(chunk, spool)


def _write_parts(cut: Cut, spool: Spool, chunk: Chunk) -> Iterator[tuple[bytes, bytes]]:
    pending = replace(chunk, replaces=chunk.extent) if chunk.numbering.id else chunk
    for part in cut.split(pending, row_bytes(chunk.table)):
        yield from _write(spool, part)


def _read(group: tuple[bytes, Iterable[bytes]]) -> Iterator[Any]:
    yield from map(read_chunk, group[1])
    yield Control(None)
