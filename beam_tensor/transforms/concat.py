"""Data sets end to end."""

from collections.abc import Mapping
from typing import Any

from beam_tensor.engine.transform import Transform
from beam_tensor.errors import TensorError
from beam_tensor.plan.builder import Applied, Builder
from beam_tensor.plan.calls import StepCall
from beam_tensor.steps.concat import ConcatStep


class Concat(Transform):
    """Put data sets end to end, in the order given, as in `(first, second) | Concat()`.

    Columns are matched by name, and a column that one input lacks is null in its rows. Numbers of different types get a
    type that holds them all. The inputs must be bounded, in the global window and not yet in batches.

    Args:
        label: The step's name in Beam's graph.
        source_column: A new column that says which input each row came from. The inputs must then be a dict.
    """

    is_job_step = False

    def __init__(self, label: str | None = None, *, source_column: str | None = None) -> None:
        super().__init__(label)
        self.call = StepCall.of(ConcatStep, source_column)

    def _extract_input_pvalues(self, inputs: Any) -> Any:
        # Beam would take a list for data to start a pipeline from. Its own Flatten does the same as this.
        return super()._extract_input_pvalues(tuple(inputs) if isinstance(inputs, list) else inputs)

    def add_to(self, builder: Builder, rows: Any, label: str) -> Applied:
        if isinstance(rows, tuple):
            if self.step.source_column:
                raise TensorError(
                    'Concat: `source_column` needs names for the inputs, as in `{"a": a, "b": b} | Concat`.'
                )
            rows = dict(enumerate(rows))
        if not isinstance(rows, Mapping):
            raise TensorError("Concat takes several PCollections, as in `(first, second) | Concat()`.")
        return Applied(builder.concat(self.call, rows, label))
