"""Sharing a small input among all cores before a costly stage, which would otherwise get only a chunk or two."""

from beam_tensor.chunks.cutting import Cut
from beam_tensor.plan.graph import Node, Plan
from beam_tensor.plan.operations.map import Map
from beam_tensor.plan.operations.regroup import Spread

_FEW_CHUNKS = 8
_PARTS = 32
_LEAST_PART_BYTES = 64 << 10


def spread_costly_work(plan: Plan) -> Plan:
    def spread(_: Node, node: Node) -> Node:
        op = node.op
        if not isinstance(op, Map) or not op.stage.costly or op.stage.needs_positions:
            return node
        rows = node.inputs[0].facts
        size = int(rows.size or 0)
        is_small = 2 * _LEAST_PART_BYTES <= size < _FEW_CHUNKS * plan.settings.chunk_bytes
        if not is_small or rows.spread or rows.batched or not rows.is_finite:
            return node
        cut = Cut(max(_LEAST_PART_BYTES, size // _PARTS))
        return node.with_row_inputs(lambda rows: Node.of(Spread(label=op.label, cut=cut), rows))

    return plan.rewrite(spread)
