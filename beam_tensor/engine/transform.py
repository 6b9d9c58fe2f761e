"""The bases of the public transforms. A step's constructor is the one place that lists a transform's arguments."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial, wraps
from typing import Any, Concatenate, NamedTuple, ParamSpec, Self

import apache_beam as beam
import pyarrow as pa

from beam_tensor.arguments import check_name
from beam_tensor.engine.apply import apply
from beam_tensor.engine.boundary import new_builder, published, refuse_lost_order
from beam_tensor.engine.to_beam import to_beam
from beam_tensor.errors import TensorError
from beam_tensor.plan.builder import Applied, Builder
from beam_tensor.plan.calls import StepCall
from beam_tensor.plan.graph import Node, Plan
from beam_tensor.plan.passes import optimise
from beam_tensor.plan.windows import in_each_window
from beam_tensor.steps.step import Step

_Arguments = ParamSpec("_Arguments")
_MAX_DISPLAYED = 200


class WithDeadLetters(NamedTuple):
    kept: Any
    dropped: Any


def displayed(arguments: Mapping[str, Any]) -> dict[str, Any]:
    given = {name: str(value)[:_MAX_DISPLAYED] for name, value in arguments.items() if value is not None}
    return given or {"arguments": "none"}


class Planned(beam.PTransform):
    """A transform that makes a plan from its input, runs the passes on it, and adds it to the pipeline."""

    _reason_column: str | None = None
    _gives_fitted = False
    # Whether its input is not yet tables, so that it can only be the first in a chain.
    takes_rows = False

    def start(self, input: Any) -> Any:
        """Return the input as chunks or plain tables."""
        return input

    def add_to(self, builder: Builder, rows: Any, label: str) -> Applied:
        """Add to a plan. `rows` has the shape of the transform's input, with a node for each PCollection."""
        raise NotImplementedError

    def finish(self, pcoll: beam.PCollection) -> beam.PCollection | None:
        """Return what users get for an output that holds no rows, or None for one that does."""
        return None

    def expand(self, input: Any) -> Any:
        input = self.start(input)
        inputs = [each for _, each in _leaves(input)]
        if not inputs or not all(isinstance(each, beam.pvalue.PValue | beam.Pipeline) for each in inputs):
            raise TensorError(f"{type(self).__name__} takes a PCollection, or a dict of them by name.")
        pipeline = getattr(inputs[0], "pipeline", inputs[0])
        builder = new_builder(pipeline)
        rows = _mapped(input, lambda name, pcoll: builder.adopt(pcoll, name))
        applied = self.add_to(builder, rows, "")
        results = [applied.kept, *([applied.dropped] if self._reason_column else [])]
        tables = applied.fitted if self._gives_fitted else {}
        wanted = tuple(node for result in results for _, node in _leaves(result)) + tuple(tables.values())
        refuse_lost_order(plan := Plan(wanted, builder.settings), inputs)
        plan = optimise(plan)
        placed, final = to_beam(plan, pipeline), dict(zip(wanted, plan.outputs, strict=True))

        def output(name: str, node: Node) -> beam.PCollection:
            return self.finish(placed[final[node]].pcoll) or published(final[node], placed, name, inputs)

        outputs = [_mapped(result, output) for result in results]
        if not self._gives_fitted:
            return WithDeadLetters(*outputs) if self._reason_column else outputs[0]
        fitted = {
            name: placed[final[node]].pcoll | f"Fitted {name}" >> apply(partial(_table_named, name), pa.Table)
            for name, node in tables.items()
        }
        return *outputs, next(iter(fitted.values())) if len(fitted) == 1 else fitted

    def __or__(self, other: Any) -> Any:
        """Transforms of ours that are joined before they are applied are planned as one."""
        if isinstance(other, Planned) and self._has_one_output and other._has_one_output and not other.takes_rows:
            return Chain([*self.links, *other.links])
        return super().__or__(other)

    @property
    def links(self) -> Sequence["Planned"]:
        return [self]

    @property
    def _has_one_output(self) -> bool:
        return self._reason_column is None and not self._gives_fitted


class Chain(Planned):
    def __init__(self, links: Sequence[Planned]) -> None:
        super().__init__()
        self._links, self.takes_rows = links, links[0].takes_rows

    def start(self, input: Any) -> Any:
        return self._links[0].start(input)

    @property
    def links(self) -> Sequence[Planned]:
        return self._links

    def default_label(self) -> str:
        return "|".join(link.label for link in self._links)

    def display_data(self) -> dict[str, Any]:
        shown = ((number, link.display_data()) for number, link in enumerate(self._links, 1))
        return {f"{number}.{name}": value for number, data in shown for name, value in data.items()}

    def _extract_input_pvalues(self, inputs: Any) -> Any:
        return self._links[0]._extract_input_pvalues(inputs)

    def add_to(self, builder: Builder, rows: Any, label: str) -> Applied:
        for number, link in enumerate(self._links, 1):
            rows = link.add_to(builder, rows, f"{number}. {link.label}").kept
        return Applied(rows)

    def finish(self, pcoll: beam.PCollection) -> beam.PCollection | None:
        return self._links[-1].finish(pcoll)


class Transform(Planned):
    """A transform that runs one step."""

    call: StepCall
    # Whether it can stand among the steps of a job file.
    is_job_step = True
    __init__: Callable[..., None]

    @property
    def step(self) -> Any:
        return self.call.step

    def default_label(self) -> str:
        return self.call.label

    def display_data(self) -> dict[str, Any]:
        return displayed(self.call.arguments)

    def add_to(self, builder: Builder, rows: Any, label: str) -> Applied:
        if not isinstance(rows, Node | Mapping):
            raise TensorError(f"{self.step.name} takes one PCollection, or a dict of splits. Join several with Concat.")
        first = rows if isinstance(rows, Node) else next(iter(rows.values()))
        if self.step.window_keys and not first.facts.is_finite:
            return in_each_window(builder, self.call, rows, label, self._reason_column)
        return builder.apply(self.call, rows, label, self._reason_column)


class Source(Transform):
    """A transform that starts a pipeline."""

    is_job_step = _yaml_requires_inputs = False

    def add_to(self, builder: Builder, rows: Any, label: str) -> Applied:
        return Applied(builder.source(self.call, label))


class Dropping(Transform):
    """A transform with a policy that may drop rows."""

    def with_dead_letters(self, reason_column: str = "drop_reason") -> Self:
        """Return this transform with two outputs, `(kept, dropped)`.

        `dropped` holds plain tables of the rows as they came in, with a column that says why each was dropped.
        """
        twin = copy.copy(self)
        twin._reason_column = check_name("with_dead_letters: reason_column", reason_column)
        return twin

    @property
    def drops_rows(self) -> bool:
        """Tell whether the chosen policies can drop a row."""
        return self.call.step.drops_rows


class Fitting(Transform):
    """A transform that is fitted on all rows, and then applied to each."""

    def with_fitted(self) -> Self:
        """Return this transform with one more output, after any other: a PCollection of the one fitted table."""
        twin = copy.copy(self)
        twin._gives_fitted = True
        return twin


def arguments_of(step: Callable[_Arguments, Step]) -> Callable[Concatenate[Any, _Arguments], None]:
    """Return the `__init__` of a transform that takes a step's arguments, and runs that step."""

    @wraps(step.__init__, assigned=("__annotations__",))
    def __init__(self: Transform, /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> None:
        beam.PTransform.__init__(self)
        self.call = StepCall.of(step, *args, **kwargs)

    __init__.step_class = step  # type: ignore[attr-defined]
    return __init__


def _leaves(value: Any) -> Iterator[tuple[str, Any]]:
    """Yield the members of a dict or a tuple, or a lone value, each with an ending for labels."""
    named = value if isinstance(value, Mapping) else dict(enumerate(value)) if isinstance(value, tuple) else None
    yield from [("", value)] if named is None else ((f" {name}", member) for name, member in named.items())


def _mapped(value: Any, change: Callable[[str, Any], Any]) -> Any:
    changed = [change(name, member) for name, member in _leaves(value)]
    if isinstance(value, Mapping):
        return dict(zip(value, changed, strict=True))
    return tuple(changed) if isinstance(value, tuple) else changed[0]


def _table_named(wanted: str, named: tuple[str, pa.Table]) -> Iterator[pa.Table]:
    if named[0] == wanted:
        yield named[1]
