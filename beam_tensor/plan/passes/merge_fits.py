"""Fitting in one pass the tables that do not depend on each other, and loading and applying them in one stage."""

from collections import Counter, defaultdict
from dataclasses import replace

from beam_tensor.plan.graph import Node, Plan
from beam_tensor.plan.operations.fit import Fit, LoadAll
from beam_tensor.plan.operations.map import Zip
from beam_tensor.plan.operations.sources import GivenTables, Load
from beam_tensor.steps.fitting import Fit as FitStep


def merge_fits(plan: Plan) -> Plan:
    merged = _merge_loads(_merge_siblings(plan.rewrite(_fit_earlier)))
    return _fuse_zips(merged.rewrite(_take_tables_once))


def _fit_earlier(_: Node, node: Node) -> Node:
    """Have a fit read its rows from before the fitted steps that leave its columns alone."""
    if not isinstance(node.op, Fit):
        return node
    rows, *loaded = node.inputs
    while isinstance(rows.op, Zip) and _leaves_alone(rows.op, node.op):
        rows = rows.inputs[0]
    return node.with_inputs(rows, *loaded)


def _leaves_alone(zip: Zip, fit: Fit) -> bool:
    stages = [map.stage for map in zip.maps]
    steps = [stage for stage in stages if isinstance(stage, FitStep) and stage.keeps_rows]
    changed = {name for step in steps for name in step.columns}
    return len(steps) == len(stages) and all(
        estimator.reads is not None and estimator.reads.isdisjoint(changed) for estimator in fit.estimators
    )


def _merge_siblings(plan: Plan) -> Plan:
    """Replace all fits of the same rows with one. Tables are found by name, so their readers need no other change."""
    siblings: dict[Node, list[Node]] = defaultdict(list)
    for node in plan.nodes:
        if isinstance(node.op, Fit):
            siblings[node.inputs[0]].append(node)
    merged: dict[Node, Node] = {}

    def merge(old: Node, node: Node) -> Node:
        if not isinstance(node.op, Fit):
            return node
        fits = siblings[old.inputs[0]]
        estimators = tuple(estimator for fit in fits if isinstance(fit.op, Fit) for estimator in fit.op.estimators)
        if len({estimator.name for estimator in estimators}) < len(estimators):
            return node
        if old.inputs[0] not in merged:
            loaded = (table for fit in fits for table in fit.inputs[1:])  # these are made from sources alone
            merged[old.inputs[0]] = Node.of(replace(node.op, estimators=estimators), node.inputs[0], *loaded)
        return merged[old.inputs[0]]

    return plan.rewrite(merge)


def _merge_loads(plan: Plan) -> Plan:
    """Replace the loads with one, apart from those whose name another table has, as it does if they are extended."""
    givers = (node for node in plan.nodes if isinstance(node.op, Fit | Load | GivenTables))
    uses = Counter(name for node in givers for name in node.facts.fitted)
    loads = {node: node.op for node in plan.nodes if isinstance(node.op, Load) and uses[node.op.table_name] == 1}
    if len(loads) < 2:
        return plan
    merged = Node.of(LoadAll(label="", cut=plan.settings.cut, loads=tuple(loads.values())))
    return plan.rewrite(lambda old, node: merged if old in loads else node)


def _take_tables_once(_: Node, node: Node) -> Node:
    return node.with_inputs(*node.row_inputs, *dict.fromkeys(node.inputs[len(node.row_inputs) :]))


def _fuse_zips(plan: Plan) -> Plan:
    """Rows wait in spill files for each stage that needs a fitted table, so neighbours become one stage."""
    uses = Counter([*plan.outputs, *(input for node in plan.nodes for input in node.inputs)])

    def fuse(old: Node, node: Node) -> Node:
        if not isinstance(second := node.op, Zip) or not isinstance(first := node.inputs[0].op, Zip):
            return node
        shares_a_name = set(first.table_names) & set(second.table_names)
        if uses[old.inputs[0]] > 1 or first.need is not second.need or not first.keeps_edges or shares_a_name:
            return node
        rows, *tables = node.inputs[0].inputs
        fused = replace(first, maps=first.maps + second.maps, table_names=first.table_names + second.table_names)
        return Node.of(fused, rows, *dict.fromkeys([*tables, *node.inputs[1:]]))

    return plan.rewrite(fuse)
