"""Ending a stage after each costly step when there is a cache, so that its result outlives a change further on."""

from beam_tensor.plan.graph import Node, Plan
from beam_tensor.plan.operations.map import Map
from beam_tensor.plan.operations.regroup import Materialize


def keep_costly_results(plan: Plan) -> Plan:
    def materialized(rows: Node) -> Node:
        if isinstance(rows.op, Map) and rows.op.stage.costly:
            return Node.of(Materialize(label=rows.op.label, cut=plan.settings.cut), rows)
        return rows

    return plan.rewrite(lambda _, node: node.with_row_inputs(materialized)) if plan.settings.caches else plan
