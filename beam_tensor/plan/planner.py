"""The planner that a step lists its operations to. `steps/planner.py` says what each method is for."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from beam_tensor.chunks.chunk import PRIVATE
from beam_tensor.chunks.facts import require_finite
from beam_tensor.chunks.tally import StepId
from beam_tensor.errors import TensorError
from beam_tensor.plan.account import Account
from beam_tensor.plan.fitting import fit_node, load_node
from beam_tensor.plan.graph import Node
from beam_tensor.plan.keys import key_of
from beam_tensor.plan.lineage import tables_of
from beam_tensor.plan.operations.exchange import numbered
from beam_tensor.plan.operations.map import Zip
from beam_tensor.plan.operations.staged import Staged
from beam_tensor.plan.settings import Settings
from beam_tensor.plan.stages import Context, map_operation, router_node, stage_node
from beam_tensor.steps.fitting import Combiner, UsesFitted
from beam_tensor.steps.planner import Fitted
from beam_tensor.steps.step import Router, Stage, Step


@dataclass(frozen=True)
class StepUse:
    """One use of a step in a plan: what all its planners share, and what they have added so far."""

    step: Step
    settings: Settings
    # Numbers the steps of a plan, for their order in the report.
    order: Iterator[int]
    read: Callable[[str, str], Node]  # from an argument's name and a label
    reason_column: str | None = None
    side_inputs: tuple[Any, ...] = ()
    # By branch: each node that runs a stage, with the operation that knows of its dead letters.
    stages: dict[str, dict[Node, Staged]] = field(default_factory=dict)
    tables: list[Fitted] = field(default_factory=list)


@dataclass
class StepPlanner:
    use: StepUse
    label: str
    fingerprint: str
    branch_name: str = ""
    # None until the first stage, which opens the step's entry in the report.
    account: Account | None = None
    numbers: Iterator[int] = field(default_factory=itertools.count)

    @property
    def chunk_bytes(self) -> int:
        return self.use.settings.chunk_bytes

    def run(self, rows: Any, stages: Sequence[Stage]) -> Any:
        for stage in stages:
            rows = self._added(stage_node(self._context(stage), stage, rows, self.use.side_inputs))
        return rows

    def exchange(self, inputs: Mapping[str, Any], router: Router) -> Node:
        return self._added(router_node(self._context(router), router, dict(inputs)))

    def numbered(self, rows: Any) -> Node:
        require_finite(self.use.step.name, rows.facts)
        return numbered(rows, self.use.step.name, self.label)

    def input(self, argument: str) -> Node:
        return self.use.read(argument, f"{self.label} {argument}".strip())

    def fit(self, estimator: Combiner, rows: Any, name: str | None, extended: Fitted | None = None) -> Fitted:
        require_finite(self.use.step.name, rows.facts)
        fingerprint = self._fingerprint(estimator)
        name = name or f"{PRIVATE}{self.use.step.name} {key_of(fingerprint, rows.key)[:8]}"
        node = fit_node(estimator, name, fingerprint, self.label, self.use.settings, rows, extended and extended.node)
        return self._found(Fitted(name, node))

    def load(self, stage: UsesFitted[Any], path: str, name: str | None) -> Fitted:
        name = name or f"{PRIVATE}{path}"
        return self._found(Fitted(name, load_node(stage, path, name, self.label, self.use.settings)))

    def fitted_before(self, rows: Any, name: str) -> Fitted:
        return Fitted(name, tables_of(self.use.step.name, [rows])[name])

    def zip(self, rows: Any, stage: UsesFitted[Any], table: Fitted) -> Node:
        return self.zip_all(rows, [(stage, table)])

    def zip_all(self, rows: Any, uses: Sequence[tuple[UsesFitted[Any], Fitted]]) -> Node:
        maps, facts = [], rows.facts
        for stage, table in uses:
            if table.name in rows.facts.fitted and self.fitted_before(rows, table.name) != table:
                raise TensorError(
                    f"{self.use.step.name}: {table.name!r} has been fitted already, and both would be saved under that "
                    "name. Give the column another name with Select."
                )
            maps.append(map_operation(self._context(stage), stage, facts))
            facts = maps[-1].facts(facts)
        first, names = maps[0], tuple(table.name for _, table in uses)
        zip = Zip(label=first.label, cut=first.cut, need=first.need, maps=tuple(maps), table_names=names)
        return self._added(Node.of(zip, rows, *dict.fromkeys(table.node for _, table in uses)), maps[-1])

    def branch(self, name: str) -> "StepPlanner":
        return replace(self._named(name), branch_name=name)

    def aside(self, name: str) -> "StepPlanner":
        use = replace(self.use, side_inputs=(), stages={})
        return replace(self._named(name), use=use, account=Account(use.step.name))

    def _named(self, name: str) -> "StepPlanner":
        label, fingerprint = f"{self.label} {name}".strip(), key_of(self.fingerprint, name)
        return replace(self, label=label, fingerprint=fingerprint, numbers=itertools.count())

    def _context(self, stage: Stage) -> Context:
        use, step, account = self.use, self.use.step, self.account
        if account is None:
            reason_column = use.reason_column if step.drops_rows else None
            account = Account(step.name, StepId(next(use.order), step.name), True, tuple(step.records()), reason_column)
        self.account = replace(account, is_first_stage=False)
        return Context(self.label, self._fingerprint(stage), account, use.settings.cut, step.needs_order)

    def _fingerprint(self, stage: Stage | Combiner) -> str:
        return key_of(self.fingerprint, next(self.numbers), type(stage).__name__)

    def _added(self, node: Node, op: Any = None) -> Node:
        op = op or node.op
        self.use.stages.setdefault(self.branch_name, {})[node] = op
        return node

    def _found(self, table: Fitted) -> Fitted:
        self.use.tables.append(table)
        return table
