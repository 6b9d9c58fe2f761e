"""Checking a job's `serve` before the job runs, so that a mistake in it does not show only at the first request."""

from functools import partial
from typing import Any

from beam_tensor.errors import TensorError
from beam_tensor.job.file import Job
from beam_tensor.job.planning import PlannedJob, input_schema
from beam_tensor.job.stored import StoredPlanner
from beam_tensor.plan.builder import Builder
from beam_tensor.plan.graph import Node
from beam_tensor.plan.lineage import tables_met
from beam_tensor.plan.settings import Settings
from beam_tensor.serving.planning import plan_serving
from beam_tensor.steps.fitting import UsesFitted


def check_serving(job: Job, planned: PlannedJob) -> None:
    if not job.serve:
        return
    for call in job.serve:
        if call.arguments.get("load") is not None:
            raise TensorError(
                f"{call.place}: `serve` uses only the output's own fitted values. Leave out `load` here, and load "
                "that file in `steps` or in a branch."
            )
    tables = dict(tables_met(planned.outputs))
    tokenizers = {it.name: it for made in planned.steps if (it := getattr(made.step, "tokenizer", None))}

    def stored(stage: UsesFitted[Any], name: str, label: str, settings: Settings) -> Node:
        if name not in tables:
            raise TensorError(f"the job fits nothing for {name!r}. Fit it in `steps` or in a branch.")
        return tables[name]

    builder = Builder(planned.plan.settings, planner=partial(StoredPlanner, stored=stored))
    schemas = {name: input_schema(source) for name, source in planned.sources.items()}
    plan_serving(job, next(iter(schemas)), schemas, builder, tokenizers.__getitem__)
