"""A plan as a list of stages: what runs in each, where rows move, and how many bytes that takes."""

from typing import NamedTuple

from beam_tensor.plan.graph import Node, Plan
from beam_tensor.plan.operations.exchange import Exchange, Scan
from beam_tensor.plan.operations.lookup import Lookup
from beam_tensor.plan.operations.map import Map, Zip
from beam_tensor.plan.operations.regroup import Materialize, NumberPanes, Spread
from beam_tensor.plan.operations.sources import is_deferred


class Stage(NamedTuple):
    """Operations that pass chunks straight to each other. Rows reach the first from files or by its `trips`."""

    nodes: list[Node]
    trips: int
    # An estimate of the bytes that those trips write, or None if nothing tells.
    spilled: float | None


def stages_of(plan: Plan) -> list[Stage]:
    stages, stage_of = list[Stage](), dict[Node, Stage]()
    for node in plan.nodes:
        trips, rows = count_trips(node, plan), node.row_inputs or node.inputs
        if trips or len(rows) != 1:
            sizes = [None if input.facts.grown else input.facts.size for input in rows]
            stages.append(Stage([], trips, None if None in sizes else trips * sum(filter(None, sizes))))
        stage_of[node] = stages[-1] if trips or len(rows) != 1 else stage_of[rows[0]]
        stage_of[node].nodes.append(node)
    return stages


def count_trips(node: Node, plan: Plan) -> int:
    """Return how often an operation writes its rows to spill files or a GroupByKey."""
    op, facts = node.op, [input.facts for input in node.inputs]
    if isinstance(op, Exchange):
        return op.waits(*facts) + op.count_rounds(plan.settings, *facts)
    if isinstance(op, Zip):
        return int(not is_deferred(node.inputs[0]))
    if isinstance(op, Map):
        return int(bool(op.side_inputs))
    return int(isinstance(op, Scan | Lookup | Spread | Materialize | NumberPanes))
