"""The operations that only hand rows to other workers, for the runner's sake."""

from dataclasses import dataclass, replace
from typing import Any

from beam_tensor.chunks.facts import Facts, Positions
from beam_tensor.plan.graph import Operation


@dataclass(frozen=True, eq=False, kw_only=True)
class Spread(Operation):
    """Cuts a few chunks into many small ones. Their positions are pending, so that what follows joins them again."""

    def identity(self) -> Any:
        return None

    @property
    def action(self) -> str:
        return "share among all cores"

    def facts(self, *inputs: Facts) -> Facts:
        positions = Positions.NONE if inputs[0].positions is Positions.NONE else Positions.PENDING
        return replace(inputs[0], positions=positions, spread=True, cut=None, grain=1)


@dataclass(frozen=True, eq=False, kw_only=True)
class Materialize(Operation):
    """Writes chunks to spill files as they are, so that a cache can keep them whatever steps follow."""

    def identity(self) -> Any:
        return None

    @property
    def action(self) -> str:
        return "keep in the cache"

    def facts(self, *inputs: Facts) -> Facts:
        return replace(inputs[0], cut=None)


@dataclass(frozen=True, eq=False, kw_only=True)
class NumberPanes(Operation):
    """Orders the rows of each pane of a window as `Number` would, and gives them positions in that pane."""

    def identity(self) -> Any:
        return None

    @property
    def action(self) -> str:
        return "number each pane"

    def facts(self, *inputs: Facts) -> Facts:
        before = inputs[0]
        return replace(
            before, rows=None, size=None, most_rows=None, positions=Positions.KNOWN, cut=None, grain=self.cut.grain
        )
