"""Planning a step for each window. It is the step's usual plan, with the rows of one pane as the whole data set."""

from collections.abc import Mapping
from dataclasses import replace

from beam_tensor.chunks.cutting import UNCUT
from beam_tensor.chunks.facts import Positions, require_unbatched
from beam_tensor.plan.builder import Applied, Builder, Rows
from beam_tensor.plan.calls import StepCall
from beam_tensor.plan.graph import Node
from beam_tensor.plan.operations.sinks import DeadLetters
from beam_tensor.plan.operations.sources import Given
from beam_tensor.plan.operations.windows import EachWindow

# A pane is held in one worker's memory, so it has fewer rows and bytes than this.
_PANE_LIMIT = 1 << 40


def in_each_window(builder: Builder, call: StepCall, rows: Rows, label: str, reason_column: str | None) -> Applied:
    if isinstance(rows, Mapping):
        call.step.check_for_each_split()
        ends = {
            name: _each_window(builder, call, each, f"{label} {name}", reason_column) for name, each in rows.items()
        }
        dropped = {name: node for name, (_, node) in ends.items() if node}
        return Applied({name: node for name, (node, _) in ends.items()}, dropped or None)
    return Applied(*_each_window(builder, call, rows, label, reason_column))


def _each_window(
    builder: Builder, call: StepCall, rows: Node, label: str, reason_column: str | None
) -> tuple[Node, Node | None]:
    step, cut = call.step, builder.settings.cut
    require_unbatched(step.name, rows.facts.batched)
    whole = replace(rows.facts, positions=Positions.KNOWN, measured=True, cut=None, bounded=True, windowed=False)
    known = replace(whole, rows=None, most_rows=_PANE_LIMIT, size=_PANE_LIMIT, fitted=())
    source = Node.of(Given(label=label, cut=UNCUT, fingerprint=rows.key, known=known))
    in_memory = replace(builder, settings=replace(builder.settings, chunk_bytes=UNCUT.chunk_bytes))
    kept, dropped, _ = in_memory.apply(call, source, label, reason_column)
    assert isinstance(kept, Node)
    assert isinstance(dropped, Node | None)
    op = EachWindow(
        label=label,
        cut=cut,
        step=step.name,
        keys=step.window_keys,
        needs_whole_windows=step.needs_whole_windows,
        source=source,
        kept=kept,
        dropped=dropped,
    )
    node = Node.of(op, rows)
    return node, dropped and Node.of(DeadLetters(label=label, cut=cut, schema=dropped.facts.schema), node)
