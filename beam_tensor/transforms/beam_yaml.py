"""The transforms that `yaml_provider.yaml` cannot name as they are, because Beam YAML has conventions of its own."""

from collections.abc import Callable, Mapping
from typing import Any

import apache_beam as beam
from apache_beam.typehints.row_type import RowTypeConstraint
from apache_beam.utils.python_callable import PythonCallableWithSource

import beam_tensor
from beam_tensor.engine.transform import Dropping
from beam_tensor.errors import TensorError
from beam_tensor.transforms import TRANSFORMS

_REASON = "beam_tensor_drop_reason"


class _WithErrorOutput(beam.PTransform):
    """Gives dropped rows in the shape of Beam YAML's own errors: rows of `element`, `msg` and `stack`."""

    def __init__(self, step: Dropping, output: str) -> None:
        super().__init__()
        self._step, self._output = step, output
        self._yaml_requires_inputs = getattr(step, "_yaml_requires_inputs", True)

    def expand(self, pcoll: beam.PCollection) -> dict[str, beam.PCollection]:
        kept, dropped = pcoll | self._step.with_dead_letters(_REASON)
        rows = dropped | beam_tensor.ToRows(beam.Row)
        element = RowTypeConstraint.from_fields([field for field in rows.element_type._fields if field[0] != _REASON])
        error = RowTypeConstraint.from_fields([("element", element), ("msg", str), ("stack", str)])
        return {"good": kept, self._output: rows | beam.Map(_as_error).with_output_types(error)}


def _as_error(row: Any) -> beam.Row:
    fields = dict(row._asdict())
    reason = fields.pop(_REASON)
    return beam.Row(element=beam.Row(**fields), msg=reason, stack="")


def _with_error_handling(name: str) -> Callable[..., beam.PTransform]:
    def construct(error_handling: Mapping[str, Any] | None = None, **config: Any) -> beam.PTransform:
        step = getattr(beam_tensor, name)(**config)
        if error_handling is None:
            return step
        if set(error_handling) != {"output"}:
            raise TensorError(f"{name}: error_handling takes only the key `output`, not {sorted(error_handling)}.")
        if not step.drops_rows:
            raise TensorError(f"{name}: error_handling gives the rows that a policy drops. Set a policy to drop.")
        return _WithErrorOutput(step, error_handling["output"])

    return construct


def __getattr__(name: str) -> Callable[..., beam.PTransform]:
    """Give each transform that may drop rows under the name of its file."""
    if name not in TRANSFORMS:
        raise AttributeError(name)
    return _with_error_handling(TRANSFORMS[name])


def map_tables(fn: str, keeps_rows: bool = False) -> beam.PTransform:
    """`fn` is a function's full name or its source, as `callable` is in Beam's MapToFields."""
    return beam_tensor.MapTables(PythonCallableWithSource(fn), keeps_rows)


def to_rows() -> beam.PTransform:
    """Beam YAML's own transforms take only rows with a schema."""
    return beam_tensor.ToRows(beam.Row)
