"""Turning one of a step's stages into a node. Each is tried on a chunk of no rows, so that mistakes show at once."""

from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.cutting import Cut
from beam_tensor.chunks.facts import Facts, require_finite, require_unbatched
from beam_tensor.chunks.joining import join_schemas
from beam_tensor.plan.account import Account
from beam_tensor.plan.graph import Need, Node
from beam_tensor.plan.operations.exchange import Exchange, Scan
from beam_tensor.plan.operations.lookup import Lookup, answered_here
from beam_tensor.plan.operations.map import Map
from beam_tensor.plan.routing import redistribute_here
from beam_tensor.steps.step import Lookup as LookupStage
from beam_tensor.steps.step import Router, RowStage, Stage


@dataclass(frozen=True)
class Context:
    """What a stage's operation takes from its step."""

    label: str
    fingerprint: str
    account: Account
    cut: Cut
    needs_order: bool = False

    def fields(self, need: Need, places: list[Chunk | None]) -> dict[str, Any]:
        """`places` has what the stage made of no rows at each place where it may drop some. The last is its result."""
        return {
            "label": self.label,
            "fingerprint": self.fingerprint,
            "account": self.account,
            "cut": self.cut,
            "need": Need.ORDER if self.needs_order and need is Need.NOTHING else need,
            "schema": None if places[-1] is None else places[-1].table.schema,
            "dead_letters": self.account.dead_letter_schemas(places),
        }


def stage_node(context: Context, stage: Stage, rows: Node, side_inputs: tuple[Any, ...] = ()) -> Node:
    if isinstance(stage, Router):
        return router_node(context, stage, {"the input": rows})
    if isinstance(stage, LookupStage):
        return _lookup_node(context, stage, rows)
    assert isinstance(stage, RowStage)
    return Node.of(map_operation(context, stage, rows.facts, side_inputs), rows)


def map_operation(context: Context, stage: RowStage, before: Facts, side_inputs: tuple[Any, ...] = ()) -> Map:
    name = context.account.name
    require_unbatched(name, before.batched and (stage.grain > 1 or not stage.keeps_rows))
    if context.needs_order or (stage.needs_positions and not stage.works_in_panes):
        require_finite(name, before)
    empty = before.empty_chunk()
    need = Need.POSITIONS if stage.needs_positions else Need.NOTHING
    aligned = replace(context, cut=context.cut.refined(stage.grain))
    fields = aligned.fields(need, [None if empty is None else stage.probe(empty)])
    return Map(stage=stage, side_inputs=side_inputs, **fields)


def router_node(context: Context, router: Router, inputs: dict[str, Node]) -> Node:
    for rows in inputs.values():
        require_finite(context.account.name, rows.facts)
        require_unbatched(context.account.name, rows.facts.batched and router.moves_rows)
    sent: Chunk | None = None
    received: Chunk | None = None
    if (empty := _joined_empty_chunk(inputs)) is not None:
        seen: list[Chunk] = []
        redistribute_here(router, [empty], context.cut, seen.append)
        sent, received = seen[0], seen[-1]
    if not router.moves_rows:
        return Node.of(Scan(stage=router, **context.fields(Need.POSITIONS, [sent])), *inputs.values())
    need = Need.POSITIONS if router.measures_positions else Need.ORDER if router.needs_positions else Need.NOTHING
    exchange = Exchange(stage=router, input_names=tuple(inputs), **context.fields(need, [sent, received]))
    return Node.of(exchange, *inputs.values())


def _joined_empty_chunk(inputs: dict[str, Node]) -> Chunk | None:
    if len(inputs) == 1:
        return next(iter(inputs.values())).facts.empty_chunk()
    known = [(name, rows.facts.schema) for name, rows in inputs.items() if rows.facts.schema is not None]
    schema = join_schemas(known)
    return Facts(schema).empty_chunk() if len(known) == len(inputs) else None


def _lookup_node(context: Context, stage: LookupStage, rows: Node) -> Node:
    require_finite(context.account.name, rows.facts)
    told: Chunk | None = None
    question_schema: pa.Schema | None = None
    if (empty := rows.facts.empty_chunk()) is not None:
        waiting, questions = stage.ask(empty)
        told, question_schema = answered_here(stage, waiting, questions), questions.schema
    fields = context.fields(Need.POSITIONS if stage.needs_positions else Need.ORDER, [told])
    del fields["dead_letters"]  # it drops no rows
    return Node.of(Lookup(stage=stage, question_schema=question_schema, **fields), rows)
