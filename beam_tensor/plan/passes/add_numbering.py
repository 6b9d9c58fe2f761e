"""Giving each operation the order or the positions that it needs. Rows move only if they lack them."""

from beam_tensor.chunks.cutting import Cut
from beam_tensor.plan.graph import Need, Node, Operation, Plan
from beam_tensor.plan.operations.exchange import in_order, numbered
from beam_tensor.plan.operations.regroup import NumberPanes
from beam_tensor.plan.operations.sinks import Sink
from beam_tensor.plan.operations.staged import Staged
from beam_tensor.steps.number import Sorting
from beam_tensor.steps.repeats import SpreadRepeats


def add_numbering(plan: Plan) -> Plan:
    plan = plan.rewrite(lambda _, node: node.with_row_inputs(lambda rows: _meet_need(node.op, rows)))
    return Plan(tuple(map(_finish_sort, plan.outputs)), plan.settings)


def step_name(op: Operation) -> str:
    """Return what an error in the rows that move for an operation's sake calls its step."""
    return op.account.name if isinstance(op, Staged) else op.label


def _meet_need(op: Operation, rows: Node) -> Node:
    if op.need is Need.NOTHING or isinstance(rows.op, NumberPanes):
        return rows
    if not rows.facts.is_finite:
        return Node.of(NumberPanes(label=op.label, cut=Cut(op.cut.chunk_bytes, op.grain)), rows)
    # An output is in the order of `Number` whether or not that step was written out.
    if op.need is Need.POSITIONS and not rows.facts.has_order and not isinstance(op, Sink):
        return _with_repeats_spread(rows, op)
    return (in_order if op.need is Need.ORDER else numbered)(rows, step_name(op), op.label)


def _with_repeats_spread(rows: Node, op: Operation) -> Node:
    """Number plain tables without leaving equal rows side by side, as their sort does."""
    recut = numbered(rows, step_name(op), op.label)
    return recut.with_op(stage=SpreadRepeats(), fingerprint=SpreadRepeats.__name__)


def _finish_sort(output: Node) -> Node:
    """A sort leaves positions pending, but whoever reads the result of `Number` may be a step of the user's."""
    is_sorted = isinstance(output.op, Staged) and isinstance(output.op.stage, Sorting)
    return numbered(output, step_name(output.op), output.op.label) if is_sorted else output
