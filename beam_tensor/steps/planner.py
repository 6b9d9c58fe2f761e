"""How a step lists its operations, if it is more than a chain of stages on one input."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from beam_tensor.chunks.facts import Facts

if TYPE_CHECKING:
    from beam_tensor.steps.fitting import Combiner, UsesFitted
    from beam_tensor.steps.step import Router, Stage


class Rows(Protocol):
    """A data set in a plan."""

    @property
    def facts(self) -> Facts: ...


class Fitted(NamedTuple):
    """A small table in a plan, and the node that gives it."""

    name: str
    node: Any


class Planner(Protocol):
    """Adds one step's operations to a plan. It keeps the step's counts, seeds and dead letters, and numbers rows."""

    @property
    def chunk_bytes(self) -> int: ...

    def run(self, rows: Rows, stages: Sequence["Stage"]) -> Rows:
        """Apply stages in turn."""

    def exchange(self, inputs: Mapping[str, Rows], router: "Router") -> Rows:
        """Put data sets end to end, and route their rows together. Errors call each by its key."""

    def numbered(self, rows: Rows) -> Rows:
        """Return the same rows, with positions."""

    def input(self, argument: str) -> Rows:
        """Return the rows that one of the step's arguments names: a path, an input's arguments or a PCollection."""

    def fit(self, estimator: "Combiner", rows: Rows, name: str | None, extended: Fitted | None = None) -> Fitted:
        """Fit a table. It is saved with the output under `name`, unless that is None."""

    def load(self, stage: "UsesFitted[Any]", path: str, name: str | None) -> Fitted:
        """Load a saved table. It is saved with the output again under `name`, unless that is None."""

    def fitted_before(self, rows: Rows, name: str) -> Fitted:
        """Return the table of one of the names in `rows.facts.fitted`."""

    def zip(self, rows: Rows, stage: "UsesFitted[Any]", table: Fitted) -> Rows:
        """Apply a stage that needs a fitted table."""

    def zip_all(self, rows: Rows, uses: Sequence[tuple["UsesFitted[Any]", Fitted]]) -> Rows:
        """Apply such stages in turn, for one wait. Only the last may drop rows."""

    def branch(self, name: str) -> "Planner":
        """Return the planner for one of several named outputs."""

    def aside(self, name: str) -> "Planner":
        """Return a planner for rows that are only the step's means, and that its entry in the report leaves out."""


def holds_rows(argument: Any) -> bool:
    """Tell a PCollection from a path, without importing Beam."""
    return hasattr(argument, "pipeline")
