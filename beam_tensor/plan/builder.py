"""Adding steps to a plan. The nodes say what is to be done, and the passes then settle how."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa

from beam_tensor.arrow.schemas import identity
from beam_tensor.errors import TensorError, suggest
from beam_tensor.plan.calls import StepCall, parameters_of
from beam_tensor.plan.graph import Node
from beam_tensor.plan.lineage import tables_of
from beam_tensor.plan.operations.sinks import DeadLetters
from beam_tensor.plan.operations.staged import Staged
from beam_tensor.plan.planner import StepPlanner, StepUse
from beam_tensor.plan.reading import source_node
from beam_tensor.plan.settings import Settings
from beam_tensor.steps.attachment import Attachment
from beam_tensor.steps.concat import ConcatStep
from beam_tensor.storage.inputs.step import ReadStep

# One data set, or several by name.
Rows = Node | Mapping[str, Node]


class Applied(NamedTuple):
    kept: Rows
    # The dead letters, if they were asked for: one set, or one for each of the splits that the step was given.
    dropped: Rows | None = None
    # The tables that the step fitted or loaded, by name.
    fitted: Mapping[str, Node] = {}


@dataclass(frozen=True)
class Builder:
    settings: Settings
    # Numbers the steps, for their order in the report.
    order: Iterator[int] = field(default_factory=lambda: itertools.count(1))
    # Gives what is to travel to the workers in an attachment's place.
    send: Callable[[Attachment], Attachment] = lambda attachment: attachment
    # Gives the node of an argument that holds rows already, such as a PCollection, and None for any other value.
    adopt: Callable[[Any, str], Node | None] = lambda value, label: None
    # Makes the planner that each step is given, from its use, label and fingerprint.
    planner: Callable[[StepUse, str, str], StepPlanner] = StepPlanner

    def source(self, call: StepCall, label: str) -> Node:
        return source_node(call, label, self.settings)

    def read(self, call: StepCall, label: str, reason_column: str | None = None) -> Applied:
        """Add a source, and drop its bad rows if it is to."""
        rows = self.source(call, label)
        if reason_column and not call.step.drops_rows:
            raise TensorError(f"{call.step.name} has dead letters only if it drops rows. Set `bad_rows` to drop.")
        return (
            self.apply(call, rows, f"{label} Drop bad rows".strip(), reason_column)
            if call.step.drops_rows
            else Applied(rows)
        )

    def apply(self, call: StepCall, rows: Rows, label: str, reason_column: str | None = None) -> Applied:
        """Add a step. With a `reason_column`, there are dead letters too."""
        if isinstance(rows, Mapping) and not call.step.takes_splits:
            call.step.check_for_each_split()
            applied = {name: self.apply(call, each, f"{label} {name}", reason_column) for name, each in rows.items()}
            dropped = _flattened({name: each.dropped or {} for name, each in applied.items()})
            return Applied(_flattened({name: each.kept for name, each in applied.items()}), dropped or None)
        step = (call.step if reason_column is None else call.step.for_dead_letters()).sent(self.send)
        side_inputs = tuple(call.arguments.get("side_inputs", ()))
        use = StepUse(step, self.settings, self.order, partial(self._read, call), reason_column, side_inputs)
        kept: Any = step.operations(self.planner(use, label, call.fingerprint), rows)
        fitted = {table.name: table.node for table in use.tables}
        if reason_column is None:
            return Applied(kept, None, fitted)
        dead_letters = partial(self._dead_letters, label, reason_column)
        if isinstance(rows, Node):
            stages = {node: op for branch in use.stages.values() for node, op in branch.items()}
            return Applied(kept, dead_letters(rows, stages), fitted)
        return Applied(kept, {name: dead_letters(each, use.stages[name]) for name, each in rows.items()}, fitted)

    def concat(self, call: StepCall, inputs: Mapping[Any, Node], label: str) -> Node:
        """Put data sets end to end, in the order given."""
        assert isinstance(call.step, ConcatStep)
        tables_of(call.step.name, inputs.values())  # refuses two tables of one name
        joined = self.apply(call, inputs, label).kept
        assert isinstance(joined, Node)
        return joined

    def _read(self, call: StepCall, argument: str, label: str) -> Node:
        value = call.arguments[argument]
        if (node := self.adopt(value, f" {label}")) is not None:
            return node
        arguments, keys = value if isinstance(value, Mapping) else {"path": value}, parameters_of(ReadStep).parameters
        for key in arguments:
            if key not in keys:
                raise TensorError(f"{call.step.name}: {argument} has no key {key!r}. {suggest(str(key), keys)}")
        read = StepCall.of(ReadStep, **{"path": None, **arguments})
        if read.step.drops_rows:
            raise TensorError(
                f"{call.step.name}: {argument} cannot drop bad rows, because the report would not count them. "
                f"Drop them in a job of their own, and give its output as `{argument}`."
            )
        rows = self.read(read, label).kept
        assert isinstance(rows, Node)
        return rows

    def _dead_letters(self, label: str, reason_column: str, rows: Node, stages: Mapping[Node, Staged]) -> Node:
        dropping = [node for node, op in stages.items() if op.dead_letters]
        schemas = [schema for op in stages.values() for schema in op.dead_letters.values()]
        if not dropping and rows.facts.schema is not None:
            schemas = [rows.facts.schema.append(pa.field(reason_column, pa.string()))]
        agree = None not in schemas and len(set(map(identity, schemas))) == 1
        op = DeadLetters(label=label, cut=self.settings.cut, schema=schemas[0] if agree else None)
        return Node.of(op, *(dropping or list(stages)[-1:]))


def _flattened(splits: Mapping[str, Rows]) -> dict[str, Node]:
    """The parts of a split that is split again are named with a slash."""
    nested = {name: {"": rows} if isinstance(rows, Node) else rows for name, rows in splits.items()}
    return {f"{name}/{inner}".rstrip("/"): node for name, rows in nested.items() for inner, node in rows.items()}
