"""Having chunks cut where later operations need their edges, so that `Batch(32)` finds whole batches and moves no row.

An operation's grain goes up to whatever cut its input, and to the stages between, which may cut chunks again. Branches
share a cut at a common multiple of their grains. If that would make chunks too large, the later branch cuts anew.
"""

import math

from beam_tensor.chunks.cutting import Cut
from beam_tensor.plan.graph import Node, Plan
from beam_tensor.plan.operations.exchange import recut
from beam_tensor.plan.passes.add_numbering import step_name


def push_grain_upstream(plan: Plan) -> Plan:
    cuts: dict[Node, Cut] = {}

    def refine(rows: Node, grain: int, row_bytes: float | None = None) -> None:
        for node in _since_last_cut(rows):
            cuts[node] = cuts.get(node, node.op.cut).refined(grain, row_bytes)

    def aligned(rows: Node, reader: Node) -> Node:
        op = reader.op
        if not _can_align(rows, op.grain, cuts):
            rows = recut(rows, step_name(op), op.label, op.grain)
        refine(rows, op.grain)
        return rows

    def align(_: Node, node: Node) -> Node:
        if node.op.grain > 1:
            node = node.with_row_inputs(lambda rows: aligned(rows, node))
        if node.facts.cut and node.facts.cut.row_bytes:
            # Generated rows are cut by the size that they come to, so that few but wide ones are shared out too.
            refine(node, 1, node.facts.row_bytes)
        return node

    return plan.rewrite(align).rewrite(lambda old, node: node.with_op(cut=cuts[old]) if old in cuts else node)


def _since_last_cut(rows: Node) -> list[Node]:
    """Return the nodes from this one up to the one that cut its chunks."""
    nodes = [rows]
    while nodes[-1].op.keeps_edges:
        nodes.append(nodes[-1].inputs[0])
    return nodes


def _can_align(rows: Node, grain: int, cuts: dict[Node, Cut]) -> bool:
    cutter = _since_last_cut(rows)[-1]
    if (cut := cutter.facts.cut) is None:
        return cutter.facts.grain % grain == 0
    taken = math.lcm(cut.grain, cuts.get(cutter, cut).grain)
    both = math.lcm(taken, grain)
    return both in (taken, grain) or both * max(rows.facts.row_bytes, cutter.facts.row_bytes) <= cut.chunk_bytes
