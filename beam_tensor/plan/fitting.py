"""The nodes that give fitted tables."""

from typing import Any

from beam_tensor.errors import TensorError
from beam_tensor.plan.graph import Node
from beam_tensor.plan.keys import key_of, last_change
from beam_tensor.plan.operations.fit import Estimator, Fit
from beam_tensor.plan.operations.sources import Load
from beam_tensor.plan.saved_tables import describe_saved
from beam_tensor.plan.settings import Settings
from beam_tensor.steps.fitting import Combiner, UsesFitted
from beam_tensor.storage.inputs.formats import reading
from beam_tensor.storage.store import absolute
from beam_tensor.storage.stores import store_for


def fit_node(
    step: Combiner, name: str, fingerprint: str, label: str, settings: Settings, rows: Node, extended: Node | None
) -> Node:
    empty = rows.facts.empty_chunk()
    nothing = None if empty is None else step.summarise(empty)
    estimator = Estimator(step, name, fingerprint, step.columns_read(rows.facts.schema), nothing)
    fit = Fit(label=label, cut=settings.cut, estimators=(estimator,))
    return Node.of(fit, rows, *filter(None, [extended]))


def load_node(stage: UsesFitted[Any], path: str, name: str, label: str, settings: Settings) -> Node:
    """Return the node that gives a saved table under `name`, having checked its footer."""
    path = absolute(path)
    with reading(path):
        if (store := store_for(path)).file(path) is None:
            raise TensorError("There is no such file. Name one in the _fitted folder of a finished output.")
        with store.open(path) as file:
            stage.check_fitted(*describe_saved(path, file))
        fingerprint = key_of(path, store.stamp(path), last_change(path), name)
    load = Load(
        label=label, cut=settings.cut, fingerprint=fingerprint, path=path, table_name=name, restore=stage.restore
    )
    return Node.of(load)
