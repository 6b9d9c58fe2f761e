"""Adding steps to a plan. The nodes say what is to be done, and the passes then settle how."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import pyarrow as pa

from beam_tensor.arrow.schemas import identity
from beam_tensor.chunks.chunk import PRIVATE
from beam_tensor.chunks.outline import require_finite
from beam_tensor.chunks.tally import StepId
from beam_tensor.errors import TensorError
from beam_tensor.plan.account import Account
from beam_tensor.plan.calls import StepCall
from beam_tensor.plan.copies import require_copies_together
from beam_tensor.plan.fitting import fit_node, load_node, splits_for
from beam_tensor.plan.graph import Node
from beam_tensor.plan.keys import key_of
from beam_tensor.plan.lineage import tables_of
from beam_tensor.plan.operations.exchange import numbered
from beam_tensor.plan.operations.map import Zip
from beam_tensor.plan.operations.sinks import DeadLetters
from beam_tensor.plan.operations.staged import Staged
from beam_tensor.plan.reading import source_node
from beam_tensor.plan.settings import Settings
from beam_tensor.plan.stages import Context, map_operation, router_node, stage_node
from beam_tensor.steps.attachment import Attachment
from beam_tensor.steps.concat import ConcatStep
from beam_tensor.steps.fitting import Fit, UsesFitted
from beam_tensor.steps.number import NumberStep
from beam_tensor.steps.place import Recut
from beam_tensor.steps.step import Step

# One data set, or several by name.
Rows = Node | Mapping[str, Node]


class Applied(NamedTuple):
    kept: Rows
    # The dead letters, if they were asked for, in the shape of `kept`.
    dropped: Rows | None = None
    # The node that gives the table of a step that is fitted.
    fitted: Node | None = None


@dataclass(frozen=True)
class Builder:
    settings: Settings
    # Numbers the steps, for their order in the report.
    order: Iterator[int] = field(default_factory=lambda: itertools.count(1))
    # Gives what is to travel to the workers in an attachment's place.
    send: Callable[[Attachment], Attachment] = lambda attachment: attachment

    def source(self, call: StepCall, label: str) -> Node:
        return source_node(call, label, self.settings)

    def apply(self, call: StepCall, rows: Rows, label: str, reason_column: str | None = None) -> Applied:
        """Add a step. Given splits, it is applied to each. With a `reason_column`, there are dead letters too."""
        step = call.step if reason_column is None else call.step.for_dead_letters()
        use = _Use(self, step.sent(self.send), call.fingerprint, label, reason_column)
        if isinstance(use.step, Fit):
            return use.fit_and_apply(use.step, rows)
        if isinstance(rows, Node):
            return use.apply(rows, tuple(call.arguments.get("side_inputs", ())))
        _require_no_copies(step)
        return _by_name({name: self.apply(call, each, f"{label} {name}", reason_column) for name, each in rows.items()})

    def concat(self, call: StepCall, inputs: Mapping[Any, Node], label: str) -> Node:
        """Put data sets end to end, in the order given."""
        step, named = call.step, {}
        assert isinstance(step, ConcatStep)
        tables_of(step.name, inputs.values())
        for key, rows in inputs.items():
            if stage := step.naming(key):
                fingerprint = key_of(call.fingerprint, str(key))
                context = Context(label, fingerprint, Account(step.name), self.settings.cut, needs_order=True)
                rows = stage_node(context, stage, rows)
            named[f"input {key}"] = rows
        return router_node(_Use(self, step, call.fingerprint, label).first_context(), Recut(), named)


@dataclass(frozen=True)
class _Use:
    """One use of a step in a plan."""

    builder: Builder
    step: Step
    fingerprint: str
    label: str
    reason_column: str | None = None

    def first_context(self) -> Context:
        step, reason_column = self.step, self.reason_column if self.step.drops_rows else None
        id = StepId(next(self.builder.order), step.name)
        account = Account(step.name, id, True, tuple(step.records()), reason_column)
        return Context(self.label, self.fingerprint, account, self.builder.settings.cut, step.needs_order)

    def apply(self, rows: Node, side_inputs: tuple[Any, ...] = ()) -> Applied:
        step: Any = self.step
        if isinstance(step, NumberStep) and not step.by:
            return Applied(self._number(rows))
        if isinstance(step, UsesFitted) and step.range is None:  # type: ignore[attr-defined]
            return self._zip(rows, *self._table_to_use(step, rows))
        if hasattr(step, "sides"):
            require_copies_together(step.name, step.by, rows.facts)
            sides = {name: self._side(name, side) for name, side in step.sides().items()}
            return _by_name({name: side._run_stages(rows) for name, side in sides.items()})
        return self._run_stages(rows, side_inputs)

    def fit_and_apply(self, step: Fit[Any], rows: Rows) -> Applied:
        name, splits = step.columns[0], splits_for(step, rows)
        fitted = None if step.load is None else load_node(step, step.load, name, self.label, self.builder.settings)
        if step.learns:
            for split in splits.values():
                require_finite(step.name, split.facts)
            fitted = fit_node(
                step, self.fingerprint, self.label, self.builder.settings, splits[step.fit_on or ""], fitted
            )
        assert fitted is not None
        results = {}
        for split_name, split in splits.items():
            if name in split.facts.fitted and tables_of(step.name, [split])[name] != fitted:
                raise TensorError(
                    f"{step.name}: {name!r} has been fitted already, and both would be saved under that name. "
                    "Give the column another name with Select."
                )
            results[split_name] = replace(self, label=f"{self.label} {split_name}".strip())._zip(split, name, fitted)
        return (results[""] if isinstance(rows, Node) else _by_name(results))._replace(fitted=fitted)

    def _side(self, name: str, step: Step) -> "_Use":
        return replace(self, step=step, fingerprint=key_of(self.fingerprint, name), label=f"{self.label} {name}")

    def _number(self, rows: Node) -> Node:
        """Rows that have an order keep it, and the report has no entry for that."""
        require_finite(self.step.name, rows.facts)
        return numbered(rows, self.step.name, self.label) if rows.facts.has_order else self._stages(rows)[-1]

    def _table_to_use(self, step: Any, rows: Node) -> tuple[str, Node]:
        if step.vocabulary is None:
            name = step.fitted_name(rows.facts)
            return name, tables_of(step.name, [rows])[name]
        name = f"{PRIVATE}{step.vocabulary}"
        return name, load_node(step, step.vocabulary, name, self.label, self.builder.settings)

    def _zip(self, rows: Node, name: str, table: Node) -> Applied:
        assert isinstance(self.step, UsesFitted)
        map = map_operation(self.first_context(), self.step, rows.facts)
        node = Node.of(Zip(label=map.label, cut=map.cut, need=map.need, maps=(map,), table_names=(name,)), rows, table)
        return Applied(node, self._dead_letters(rows, {node: map}))

    def _run_stages(self, rows: Node, side_inputs: tuple[Any, ...] = ()) -> Applied:
        nodes = self._stages(rows, side_inputs)
        return Applied(nodes[-1], self._dead_letters(rows, {n: n.op for n in nodes if isinstance(n.op, Staged)}))

    def _stages(self, rows: Node, side_inputs: tuple[Any, ...] = ()) -> list[Node]:
        context, nodes = self.first_context(), [rows]
        for index, stage in enumerate(self.step.stages(rows.facts, self.builder.settings.chunk_bytes)):
            fingerprint = key_of(self.fingerprint, index, type(stage).__name__)
            nodes.append(stage_node(replace(context, fingerprint=fingerprint), stage, nodes[-1], side_inputs))
            context = replace(context, account=replace(context.account, is_first_stage=False))
        return nodes[1:]

    def _dead_letters(self, rows: Node, stages: Mapping[Node, Staged]) -> Node | None:
        if self.reason_column is None:
            return None
        dropping = [node for node, op in stages.items() if op.dead_letters]
        schemas = [schema for op in stages.values() for schema in op.dead_letters.values()]
        if not dropping and rows.facts.schema is not None:
            schemas = [rows.facts.schema.append(pa.field(self.reason_column, pa.string()))]
        op = DeadLetters(label=self.label, cut=self.builder.settings.cut, schema=_agreed(schemas))
        return Node.of(op, *(dropping or list(stages)[-1:]))


def _agreed(schemas: Sequence[pa.Schema | None]) -> pa.Schema | None:
    return schemas[0] if None not in schemas and len(set(map(identity, schemas))) == 1 else None


def _by_name(results: Mapping[str, Applied]) -> Applied:
    """Join the results for several splits. Those of a split that is split again are named with a slash."""

    def joined(parts: Mapping[str, Rows | None]) -> dict[str, Node]:
        named = {name: {"": rows} if isinstance(rows, Node) else rows or {} for name, rows in parts.items()}
        return {f"{name}/{inner}".rstrip("/"): node for name, rows in named.items() for inner, node in rows.items()}

    kept = joined({name: result.kept for name, result in results.items()})
    return Applied(kept, joined({name: result.dropped for name, result in results.items()}) or None)


def _require_no_copies(step: Step) -> None:
    if getattr(step, "copies_rows", False):
        raise TensorError(
            f"{step.name} would repeat rows in every split, the held-out ones too. Apply it to the training split "
            "alone; in a job file, that is under `branches`."
        )
