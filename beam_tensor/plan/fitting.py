"""The nodes that give fitted tables."""

from typing import Any

import pyarrow.parquet as pq

from beam_tensor.arrow.schemas import plain_schema
from beam_tensor.errors import TensorError
from beam_tensor.plan.graph import Node
from beam_tensor.plan.keys import key_of, last_change
from beam_tensor.plan.operations.fit import Estimator, Fit
from beam_tensor.plan.operations.sources import Load
from beam_tensor.plan.settings import Settings
from beam_tensor.steps.fitting import Fit as FitStep
from beam_tensor.steps.fitting import UsesFitted
from beam_tensor.storage.inputs.formats import reading
from beam_tensor.storage.store import absolute
from beam_tensor.storage.stores import store_for


def fit_node(
    step: FitStep[Any], name: str, fingerprint: str, label: str, settings: Settings, rows: Node, extended: Node | None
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
            footer = pq.ParquetFile(file)
            stage.check_fitted(plain_schema(footer.schema_arrow), footer.metadata.num_rows)
        fingerprint = key_of(path, store.stamp(path), last_change(path), name)
    load = Load(
        label=label, cut=settings.cut, fingerprint=fingerprint, path=path, table_name=name, restore=stage.restore
    )
    return Node.of(load)
