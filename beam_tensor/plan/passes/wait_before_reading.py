"""Having files wait for a table that does not depend on them, such as a join's other side, so that no rows have to."""

from collections import Counter

from beam_tensor.plan.graph import Node, Plan
from beam_tensor.plan.operations.map import Zip
from beam_tensor.plan.operations.sources import Read


def wait_before_reading(plan: Plan) -> Plan:
    uses = Counter([*plan.outputs, *(input for node in plan.nodes for input in node.inputs)])

    def defer(old: Node, node: Node) -> Node:
        # A fit on these rows would be a second use of them.
        if isinstance(node.op, Zip) and isinstance(node.inputs[0].op, Read) and uses[old.inputs[0]] == 1:
            return node.with_row_inputs(lambda rows: rows.with_op(is_deferred=True))
        return node

    return plan.rewrite(defer)
