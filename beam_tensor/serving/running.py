"""Running one plan on many requests. All that does not depend on the request is done once, and no report is kept."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from beam_tensor.chunks.chunk import Chunk, Numbering
from beam_tensor.chunks.cutting import UNCUT
from beam_tensor.errors import RowError, TensorError
from beam_tensor.plan.graph import Node, upstream
from beam_tensor.plan.operations.exchange import Exchange
from beam_tensor.plan.operations.map import Map, Zip
from beam_tensor.plan.operations.sources import Given, GivenTables
from beam_tensor.plan.run_here import Result, run_node
from beam_tensor.serving.histories import OnePerKey
from beam_tensor.serving.planning import ServingPlan
from beam_tensor.steps.group.by_hash import ByHash
from beam_tensor.steps.place import with_positions
from beam_tensor.steps.step import RowStage, Totals


class Runner:
    """It is not changed once it is made, so threads can share it."""

    def __init__(self, plan: ServingPlan, constants: dict[Node, Result]) -> None:
        """`constants` has the results that need no request, such as a fitted table. Missing ones are added to it."""
        places = {plan.request: 0}
        self._work: list[tuple[Callable[..., Chunk], list[int]]] = []
        for node in upstream([plan.answer]):
            if varying := [places[input] for input in node.inputs if input in places]:
                fixed = {index: constants[input] for index, input in enumerate(node.inputs) if input not in places}
                self._work.append((_function_of(node, fixed), varying))
                places[node] = len(self._work)
            elif node not in places and node not in constants:
                constants[node] = _constant(node, constants)

    def __call__(self, request: pa.Table) -> pa.Table:
        chunks = [Chunk(request, origins=np.arange(len(request)))]
        for function, places in self._work:
            chunks.append(function(*(chunks[place] for place in places)))
        return chunks[-1].table


def _constant(node: Node, constants: Mapping[Node, Result]) -> Result:
    if isinstance(node.op, GivenTables):
        return Result(tables=node.op.value)
    if isinstance(node.op, Given):  # one of the job's other inputs
        return Result(_numbered(node.facts.empty_chunk() or Chunk(pa.table({}))))
    return run_node(node, *(constants[input] for input in node.inputs))


def _function_of(node: Node, fixed: Mapping[int, Result]) -> Callable[..., Chunk]:
    op = node.op
    if isinstance(op, OnePerKey):
        return op.run
    if isinstance(op, Exchange) and isinstance(op.stage, ByHash):
        return partial(_group, op.stage)
    if isinstance(op, Map) and not op.stage.needs_positions:
        return partial(_apply, [(op.stage, ())])
    has_all_tables = len(fixed) == len(node.inputs) - 1 and 0 not in fixed
    if isinstance(op, Zip) and has_all_tables and not any(map.stage.needs_positions for map in op.maps):
        givers = {name: result for result in fixed.values() for name in result.tables}
        uses = zip(op.maps, op.table_names, strict=True)
        return partial(_apply, [(map.stage, _side_inputs(map, name, givers[name])) for map, name in uses])
    return partial(_run_node, node, fixed)


def _side_inputs(map: Map, name: str, fitted: Result) -> tuple[object, ...]:
    """The key is the same in the plans for other columns, which therefore share what is prepared from the table."""
    return (fitted.token, map.fingerprint, name), [lambda: fitted.tables[name]]


def _apply(stages: Sequence[tuple[RowStage, tuple[object, ...]]], chunk: Chunk) -> Chunk:
    try:
        for stage, side_inputs in stages:
            chunk = stage(chunk, *side_inputs)
    except RowError as error:
        raise _located(error, chunk) from None
    return replace(chunk, tally=Counter(), dropped=()) if chunk.tally or chunk.dropped else chunk


def _group(router: ByHash, events: Chunk) -> Chunk:
    """Skip the exchange, which has only one receiver and would be half of a request's time."""
    try:
        if router.measures:  # refuses text that is not in its true order
            measures = [router.measure(events, np.zeros(len(events), np.int64), UNCUT)]
            router.plan(Totals(len(events), 0, events.table.schema, UNCUT, [0], measures))
        return router.assemble(with_positions(events, np.arange(len(events))), 0, 1)
    except RowError as error:
        raise _located(error, events) from None


def _located(error: RowError, chunk: Chunk) -> TensorError:
    return TensorError(
        error.at(f"row {error.row if chunk.origins is None else chunk.origins[error.row]} of the request")
    )


def _run_node(node: Node, fixed: Mapping[int, Result], *chunks: Chunk) -> Chunk:
    varying = (Result(_numbered(chunk)) for chunk in chunks)
    inputs = [fixed.get(index) or next(varying) for index in range(len(node.inputs))]
    return replace(run_node(node, *inputs).chunk, tally=Counter())


def _numbered(chunk: Chunk) -> Chunk:
    return replace(chunk, offset=0, numbering=Numbering("request", len(chunk), 0), replaces=None)
