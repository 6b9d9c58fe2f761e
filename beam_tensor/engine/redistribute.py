"""`Exchange` and `Scan` on Beam."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import apache_beam as beam

from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.cutting import Cut
from beam_tensor.chunks.facts import require_unbatched
from beam_tensor.engine.apply import Control, Keyed
from beam_tensor.engine.exchange.deliver import Delivery, Shipment, deliver
from beam_tensor.engine.exchange.hold import Held, hold, take_back
from beam_tensor.engine.late_cut import LateCut
from beam_tensor.engine.lowered import Lowered, with_metrics
from beam_tensor.engine.scope import Scope
from beam_tensor.plan import routing
from beam_tensor.plan.account import Account
from beam_tensor.plan.graph import Node
from beam_tensor.plan.operations.exchange import Exchange, Scan
from beam_tensor.steps.step import Routed, Router


def lower_exchange(op: Exchange, node: Node, scope: Scope, cut: LateCut, *inputs: Lowered) -> Lowered:
    facts, router, account = [input.facts for input in node.inputs], op.stage, with_metrics(op.account)
    rounds, receive = op.count_rounds(scope.settings, *facts), partial(_receive, router, account)
    if op.waits(*facts):
        held = _hold(scope, router, account, cut, node.key, op.input_names, inputs)
        send, decision = partial(_send, partial(_route_held, router), account), beam.pvalue.AsSingleton(held.decision)
        places = deliver(scope, held.chunks, send, receive, rounds, [decision])
        scope.remove_after(places[0].control, held.spool, "RemoveHeld")
    else:
        send = partial(_send, cut.bind(_route_at_once, router, account, node.key), account)
        places = deliver(scope, inputs[0].main, send, receive, rounds, [])
    return Lowered(places[-1].main, tuple(places[place].dead_letters for place in op.dead_letters))


def lower_scan(op: Scan, node: Node, scope: Scope, cut: LateCut, rows: Lowered) -> Lowered:
    account = with_metrics(op.account)
    held = _hold(scope, op.stage, account, cut, node.key, ["the input"], [rows])
    release = partial(_release, op.stage, account)
    released = scope.map_tagged(held.chunks, "Release", release, Chunk, beam.pvalue.AsSingleton(held.decision))
    scope.remove_after(released.control, held.spool, "RemoveHeld")
    return Lowered(released.main, (released.dead_letters,) * len(op.dead_letters))


class _Routes(NamedTuple):
    """One chunk's rows, in parts, each with its receivers."""

    parts: Iterator[Routed]
    chunk: Chunk
    decision: routing.Decision
    is_first: bool


def _hold(
    scope: Scope, router: Router, account: Account, cut: LateCut, id: str, names: Sequence[str], rows: Sequence[Lowered]
) -> Held:
    measures = [cut.bind(_measure, router, account, index) for index in range(len(rows))]
    return hold(scope, [input.main for input in rows], measures, cut.bind(_decide, router, id, names))


def _measure(router: Router, account: Account, input: int, cut: Cut, chunk: Chunk) -> Iterator[tuple[Chunk, Any]]:
    require_unbatched(account.name, chunk.batches is not None and router.moves_rows)
    return routing.measure(router, cut, input, account.open(chunk))


def _decide(router: Router, id: str, names: Sequence[str], cut: Cut, chunks: Sequence[routing.Measured]) -> Any:
    return routing.decide(router, cut, id, names, chunks)


def _route_held(router: Router, group: Any, message: Keyed) -> _Routes:
    (chunk, answer), decision = take_back(group), pickle.loads(message[1])
    chunk = routing.release(chunk, decision, answer)
    parts = routing.route(router, chunk, decision, answer.answer, answer.is_first)
    return _Routes(parts, chunk, decision, answer.is_first)


def _route_at_once(router: Router, account: Account, id: str, cut: Cut, chunk: Chunk) -> _Routes:
    chunk, extent = account.open(chunk), chunk.extent
    decision = routing.decide_alone(router, cut, id, chunk)
    # An empty chunk at the start of other rows is not the one that answers for them all.
    is_first = not extent.start and bool(extent.rows or not extent.total)
    return _Routes(routing.route(router, chunk, decision, None, is_first), chunk, decision, is_first)


def _send(route: Callable[..., Any], account: Account, element: Any, *broadcast: Keyed) -> Iterator[Any]:
    """The first chunk sends a message to every receiver, so that a receiver without rows still runs.

    That message carries the decision, unless it is broadcast as a side input.
    """
    parts, chunk, decision, is_first = route(element, *broadcast)
    count = decision.receivers
    sender = chunk.offset * count // max(1, chunk.numbering.rows)
    for part, receivers in parts:
        yield from account.dead_letters(part, is_first)
        decisions = dict.fromkeys(range(count if is_first else 0), None if broadcast else decision)
        yield Shipment(routing.as_table(part), receivers, count, sender, account.close(part).tally, decisions)
        is_first = False


def _release(router: Router, account: Account, group: Any, broadcast: Keyed) -> Iterator[Any]:
    routes = _route_held(router, group, broadcast)
    for part, _ in routes.parts:
        yield from account.dead_letters(part, routes.is_first)
        yield account.close(part)
    yield Control(None)


def _receive(router: Router, account: Account, delivery: Delivery, *broadcast: Keyed) -> list[Any]:
    decision = pickle.loads(broadcast[0][1]) if broadcast else delivery.decision
    chunk = routing.assemble(router, delivery.table, delivery.tally, delivery.receiver, decision)
    if router.gives_positions and delivery.receiver and not (len(chunk) or chunk.tally):
        return []
    return [*account.dead_letters(chunk, not delivery.receiver), account.close(chunk)]
