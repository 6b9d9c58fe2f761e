"""The operation that runs a whole step on each window by itself."""

from dataclasses import dataclass, replace
from typing import Any

from beam_tensor.chunks.facts import Facts, Positions
from beam_tensor.plan.graph import Node, Operation


@dataclass(frozen=True, eq=False, kw_only=True)
class EachWindow(Operation):
    """Brings together the rows of a pane that have the same keys, and runs a plan on them in memory."""

    step: str
    keys: tuple[str, ...]
    needs_whole_windows: bool
    # The ends of that plan.
    source: Node
    kept: Node
    dropped: Node | None

    def identity(self) -> Any:
        return self.kept.key

    @property
    def action(self) -> str:
        return "apply in each window"

    def facts(self, *inputs: Facts) -> Facts:
        before = inputs[0]
        unknown = replace(self.kept.facts, rows=None, size=None, most_rows=None, measured=False, cut=None, grain=1)
        return replace(
            unknown, positions=Positions.NONE, fitted=before.fitted, bounded=before.bounded, windowed=before.windowed
        )
