"""Numbering rows before they are padded, if they would be numbered afterwards. Ragged rows are smaller to move."""

from beam_tensor.arrow.sizes import fixed_row_bytes
from beam_tensor.chunks.facts import Positions
from beam_tensor.plan.graph import Need, Node, Plan
from beam_tensor.plan.operations.exchange import numbered
from beam_tensor.plan.operations.map import Map


def pad_after_the_move(plan: Plan) -> Plan:
    # What reads an output of the plan is not known. Padded rows are nearly always batched or written next.
    numbered_later = set(plan.outputs)
    for node in reversed(plan.nodes):
        if node.op.need is Need.POSITIONS or (node in numbered_later and _passes_rows_on(node)):
            numbered_later.update(node.row_inputs)

    def number_first(old: Node, node: Node) -> Node:
        if isinstance(op := node.op, Map) and old in numbered_later and _pads_pending_rows(op, node):
            return node.with_row_inputs(lambda rows: numbered(rows, op.account.name, op.label))
        return node

    return plan.rewrite(number_first)


def _passes_rows_on(node: Node) -> bool:
    """Tell whether rows that are numbered before this node are as good as rows numbered after it."""
    op = node.op
    return isinstance(op, Map) and op.stage.keeps_rows and op.stage.bounded_growth and not op.stage.costly


def _pads_pending_rows(op: Map, node: Node) -> bool:
    before = node.inputs[0].facts
    if not op.stage.pads or before.positions is not Positions.PENDING:
        return False
    # Padding that truncates more than it adds makes rows smaller, and so is better done first.
    is_measurable = before.size and before.row_limit and op.schema is not None
    return not (is_measurable and fixed_row_bytes(op.schema) < before.row_bytes)
