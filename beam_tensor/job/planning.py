"""Turning a job into a plan."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa

from beam_tensor.chunks.chunk import PRIVATE
from beam_tensor.errors import TensorError
from beam_tensor.job.calls import Made, at, describe_end, describe_steps, make, make_steps
from beam_tensor.job.file import Job, NamedInput
from beam_tensor.job.json_form import to_json_form
from beam_tensor.job.stored import StoredOutput, StoredPlanner
from beam_tensor.plan.builder import Builder, Rows
from beam_tensor.plan.calls import StepCall
from beam_tensor.plan.graph import Node, Plan
from beam_tensor.plan.keys import key_of
from beam_tensor.plan.settings import Settings
from beam_tensor.plan.versions import versions
from beam_tensor.plan.writing import sink_node
from beam_tensor.steps.attachment import Attachment
from beam_tensor.steps.concat import ConcatStep
from beam_tensor.steps.fitting import Fit
from beam_tensor.steps.tokenize.tokenizer import stored_name
from beam_tensor.storage.labels import without_hash
from beam_tensor.storage.outputs.destination import Destination
from beam_tensor.storage.store import absolute

# Rows by the names of the splits and branches that lead to them, with / between.
_Paths = dict[str, Node]
_REASON_COLUMN = "drop_reason"


class AfterStep(NamedTuple):
    """The rows that one step gives on one path."""

    label: str
    path: str
    rows: Node


@dataclass(frozen=True)
class PlannedJob:
    """A job's plan as its steps spell it out, before any pass."""

    plan: Plan
    destination: Destination
    sources: dict[str, Node]  # by name, which is empty for a lone input
    after_steps: list[AfterStep]
    # The rows of each of the destination's outputs.
    outputs: list[Node]
    steps: list[Made]  # in the order of `Job.all_steps`
    description: dict[str, Any]  # the manifest's `job`


def plan_job(
    job: Job,
    settings: Settings,
    run: str,
    send: Callable[[Attachment], Attachment] = lambda attachment: attachment,
    read: Callable[[Builder, StepCall, str], Node] = Builder.source,
) -> PlannedJob:
    """Check every argument, and only then open the input. `run` names the temporary files of this run.

    `read` gives the rows of each of the job's inputs.
    """
    made, builder = _MadeJob(job), Builder(replace(settings, salt=key_of(settings.salt, versions())), send=send)
    if job.fitted is not None:
        planner = partial(StoredPlanner, stored=StoredOutput.open(job.fitted).load, reuses=True)
        builder = replace(builder, planner=planner)
    graph, sources, joined = _Graph(builder, keeps_dropped=made.dead_letters is not None), {}, {}
    for name, (source, steps) in made.inputs.items():
        sources[name] = read(builder, source.step_call, f"{name} {without_hash(source.step_call.label)}".strip())
        scope = f"inputs/{name}"
        good = graph.without_bad_rows(sources[name], source, name)
        if (rows := graph.extend({scope: good}, steps, scope).get(scope)) is None:
            raise TensorError(f"{source.call.place}: an input cannot be split. Move `split` to the job's `steps`.")
        joined[name] = rows
    if job.inputs:
        with at(job.places["inputs"]):
            joined = {"": builder.concat(StepCall.of(ConcatStep, job.source_column), joined, "Concat")}
    paths = graph.extend(joined, made.steps)
    if made.branches:
        with at(job.places["branches"]):
            starts = _starts_of_branches(paths, list(made.branches))
        paths = {}
        for name, steps in made.branches.items():
            paths |= graph.extend({name: starts[name]}, steps, name, first=len(made.steps) + 1)

    output, dropped = made.output, made.dead_letters
    with at(job.output.place):
        outputs = tuple(output.step.outputs(list(paths), run))
    destination = Destination(
        output.step.folder,
        outputs,
        tuple(dropped.step.output(path, run) for path in graph.dropped) if dropped else (),
        dropped.step.folder if dropped else None,
    )
    description, members = made.describe(), [*paths.values(), *graph.dropped.values()]
    with at(job.output.place):
        sink = sink_node(destination, members, without_hash(output.step_call.label), builder.settings)
    input_schemas = {name: input_schema(source) for name, source in sources.items()}
    tokenizers = [each.step.tokenizer for each in made.all_steps if hasattr(each.step, "tokenizer")]
    files = {stored_name(tokenizer.name): send(tokenizer.attachment) for tokenizer in tokenizers}
    sink = sink.with_op(job=description, files=files, input_schemas=input_schemas)
    plan = Plan((sink,), builder.settings)
    return PlannedJob(plan, destination, sources, graph.after_steps, [*paths.values()], made.all_steps, description)


def input_schema(source: Node) -> pa.Schema:
    """Return the columns of an input, without those that its reader adds for itself."""
    return pa.schema(field for field in source.facts.schema or () if not field.name.startswith(PRIVATE))


class _MadeJob:
    def __init__(self, job: Job) -> None:
        inputs = {"": NamedInput(job.input, [])} if job.input else job.inputs
        self.inputs = {name: (make(source), make_steps(steps)) for name, (source, steps) in inputs.items()}
        self.steps = make_steps(job.steps)
        self.branches = {name: make_steps(steps) for name, steps in job.branches.items()}
        self.serve = make_steps(job.serve)
        self.output = make(job.output)
        self.dead_letters = make(job.dead_letters) if job.dead_letters else None
        self._source_column, self._fitted = job.source_column, job.fitted

    @property
    def all_steps(self) -> list[Made]:
        lists = [*(steps for _, steps in self.inputs.values()), self.steps, *self.branches.values(), self.serve]
        return [step for steps in lists for step in steps]

    def describe(self) -> Any:
        inputs = {
            name: describe_end(source) | ({"steps": describe_steps(steps)} if steps else {})
            for name, (source, steps) in self.inputs.items()
        }
        job = {"input": inputs[""]} if "" in inputs else {"inputs": inputs, "source_column": self._source_column}
        branches = {name: describe_steps(steps) for name, steps in self.branches.items()}
        return to_json_form(
            job
            | {"steps": describe_steps(self.steps)}
            | ({"branches": branches} if branches else {})
            | ({"serve": describe_steps(self.serve)} if self.serve else {})
            | ({"fitted": absolute(self._fitted)} if self._fitted else {})
            | {"output": describe_end(self.output)}
            | ({"dead_letters": describe_end(self.dead_letters)} if self.dead_letters else {})
        )


@dataclass
class _Graph:
    """Applies steps, and keeps what they leave on the side."""

    builder: Builder
    keeps_dropped: bool
    after_steps: list[AfterStep] = field(default_factory=list)
    dropped: _Paths = field(default_factory=dict)
    fitted_at: dict[str, str] = field(default_factory=dict)

    def extend(self, paths: _Paths, steps: Sequence[Made], scope: str = "", first: int = 1) -> _Paths:
        """Apply each step to every path. `scope` is the input or branch that the steps belong to."""
        for number, made in enumerate(steps, first):
            is_split = list(paths) != [scope]
            label = f"{' '.join([str(number), *filter(None, scope.split('/'))])}. {made.step_call.label}"
            splits = {path.removeprefix(f"{scope}/"): rows for path, rows in paths.items()}
            reason_column = _REASON_COLUMN if self.keeps_dropped and made.step.drops_rows else None
            with at(made.call.place):
                self._check_fit(made, is_split)
                applied = self.builder.apply(made.step_call, splits if is_split else paths[scope], label, reason_column)
            for path, tables in _below(scope, applied.dropped or {}).items():
                self.dropped[f"{path}/{number}-{made.call.name}".lstrip("/")] = tables
            paths = _below(scope, applied.kept)
            self.after_steps += (AfterStep(label, path, rows) for path, rows in paths.items())
        return paths

    def without_bad_rows(self, rows: Node, source: Made, name: str) -> Node:
        """A reader that may drop bad rows marks them, and its step then drops them as any other would."""
        if not source.step.drops_rows:
            return rows
        label, reason_column = f"{name} Drop bad rows".strip(), _REASON_COLUMN if self.keeps_dropped else None
        with at(source.call.place):
            applied = self.builder.apply(source.step_call, rows, label, reason_column)
        if isinstance(applied.dropped, Node):
            self.dropped[f"inputs/{name}/0-input" if name else "0-input"] = applied.dropped
        assert isinstance(applied.kept, Node)
        self.after_steps.append(AfterStep(label, f"inputs/{name}", applied.kept))
        return applied.kept

    def _check_fit(self, made: Made, is_split: bool) -> None:
        if not isinstance(step := made.step, Fit) or not step.learns:
            return
        key, name = made.call.name, step.columns[0]
        if step.fit_on is not None and not is_split:
            raise TensorError(f"{key} has `fit_on`, but no `split` comes before it in these steps. Move it after one.")
        if step.fit_on is None and is_split:
            raise TensorError(
                f"{key} would fit {name!r} separately in each split, so the splits would not agree. "
                "Set `fit_on` to the split to fit on, or put it before `split`."
            )
        for name in step.table_names:
            if name in self.fitted_at:
                raise TensorError(
                    f"{key} would fit {name!r} a second time, after {self.fitted_at[name]}. "
                    "Fit it once, in the job's `steps`, or give one of the columns another name with `select`."
                )
            self.fitted_at[name] = made.call.place


def _below(path: str, rows: Rows) -> _Paths:
    if isinstance(rows, Mapping):
        return {f"{path}/{name}".lstrip("/"): split for name, split in rows.items()}
    return {path: rows}


def _starts_of_branches(paths: _Paths, names: Sequence[str]) -> _Paths:
    if "" in paths:
        return dict.fromkeys(names, paths[""])
    if set(paths) != set(names):
        raise TensorError(
            f"the branches are {', '.join(names)}, but the splits are {', '.join(paths)}. "
            "Give each split a branch of its name, which may be empty: `name: []`."
        )
    return paths
