"""Turning a job into a pipeline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import apache_beam as beam

import beam_tensor
from beam_tensor.chunks.outline import Outline
from beam_tensor.engine.outline import new_id, outline_of
from beam_tensor.engine.positions import forked
from beam_tensor.engine.provenance import input_list
from beam_tensor.engine.transform import Dropping
from beam_tensor.errors import TensorError
from beam_tensor.job.calls import Made, at, describe_end, describe_steps, make_end, make_steps
from beam_tensor.job.file import Job, NamedInput
from beam_tensor.job.json_form import to_json_form
from beam_tensor.storage.outputs.destination import Destination
from beam_tensor.transforms.write_tensors import Numbered, write_numbered

# PCollections by the names of the splits and branches that lead to each, with / between.
_Paths = dict[str, beam.PCollection]


@dataclass(frozen=True)
class PlannedOutput:
    folder: str
    format: str
    outline: Outline


@dataclass
class BuiltJob:
    """What a job is going to do, as far as is known before it runs."""

    sources: dict[str, Outline]  # by name, which is empty for a lone input
    labels: list[str]
    outputs: list[PlannedOutput]
    dead_letters: list[PlannedOutput]
    description: dict[str, Any]  # the manifest's `job`
    destination: Destination
    steps: list[Made]  # in the order of `Job.all_steps`
    fingerprints: list[str]  # of each input's files


def build(job: Job, pipeline: beam.Pipeline) -> BuiltJob:
    """Add a job's transforms to a pipeline. Every argument is checked before any file is opened."""
    made, run = _MadeJob(job), new_id(pipeline)[:12]
    graph, sources, joined = _Graph(keeps_dropped=made.dead_letters is not None), {}, {}
    fingerprints = []
    for name, (source, steps) in made.inputs.items():
        rows = pipeline | f"{name} {source.transform.default_label()}".strip() >> source.transform
        sources[name], scope = outline_of(rows), f"inputs/{name}"
        if files := input_list(rows):
            fingerprints.append(files.inputs.fingerprint)
        if (joined_rows := graph.extend({scope: rows}, steps, scope).get(scope)) is None:
            raise TensorError(f"{source.call.place}: an input cannot be split. Move `split` to the job's `steps`.")
        joined[name] = joined_rows
    if job.inputs:
        with at(job.places["inputs"]):
            joined = {"": joined | beam_tensor.Concat(source_column=job.source_column)}
    paths = graph.extend(joined, made.steps)
    if made.branches:
        with at(job.places["branches"]):
            starts = _starts_of_branches(paths, list(made.branches))
        paths = {}
        for name, steps in made.branches.items():
            paths |= graph.extend({name: starts[name]}, steps, name, first=len(made.steps) + 1)

    dropped = made.dead_letters
    destination = Destination(
        made.output.transform.step.folder,
        tuple(made.output.transform.step.output(path, run) for path in paths),
        tuple(dropped.transform.step.output(path, run) for path in graph.dropped) if dropped else (),
        dropped.transform.step.folder if dropped else None,
    )
    members, description = [*paths.values(), *graph.dropped.values()], made.describe()
    with at(job.output.place):
        _ = tuple(members) | made.output.transform.default_label() >> _Write(destination, description)
    planned = [
        PlannedOutput(output.folder, output.format, outline_of(rows))
        for output, rows in zip(destination.members, members, strict=True)
    ]
    outputs, dead_letters = planned[: len(paths)], planned[len(paths) :]
    return BuiltJob(
        sources, graph.labels, outputs, dead_letters, description, destination, made.all_steps, fingerprints
    )


class _MadeJob:
    def __init__(self, job: Job) -> None:
        inputs = {"": NamedInput(job.input, [])} if job.input else job.inputs
        self.inputs = {name: (make_end(source), make_steps(steps)) for name, (source, steps) in inputs.items()}
        self.steps = make_steps(job.steps)
        self.branches = {name: make_steps(steps) for name, steps in job.branches.items()}
        self.output = make_end(job.output)
        self.dead_letters = make_end(job.dead_letters) if job.dead_letters else None
        self._source_column = job.source_column

    @property
    def all_steps(self) -> list[Made]:
        lists = [*(steps for _, steps in self.inputs.values()), self.steps, *self.branches.values()]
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
            | {"output": describe_end(self.output)}
            | ({"dead_letters": describe_end(self.dead_letters)} if self.dead_letters else {})
        )


@dataclass
class _Graph:
    """Applies steps, and keeps what they leave on the side."""

    keeps_dropped: bool
    labels: list[str] = field(default_factory=list)
    dropped: _Paths = field(default_factory=dict)
    fitted_at: dict[str, str] = field(default_factory=dict)

    def extend(self, paths: _Paths, steps: Sequence[Made], scope: str = "", first: int = 1) -> _Paths:
        """Apply each step to every path. `scope` is the input or branch that the steps belong to."""
        for number, step in enumerate(steps, first):
            self.labels.append(f"{scope}: " * bool(scope) + step.transform.default_label())
            with at(step.call.place):
                self._check_fit(step, is_split=list(paths) != [scope])
                if step.transform.takes_splits:
                    splits = {path.removeprefix(f"{scope}/"): rows for path, rows in paths.items()}
                    paths = self._apply(step, number, scope, splits)
                else:
                    results = [self._apply(step, number, path, rows) for path, rows in paths.items()]
                    paths = {path: rows for result in results for path, rows in result.items()}
        return paths

    def _apply(self, step: Made, number: int, path: str, rows: Any) -> _Paths:
        transform = step.transform
        label = f"{' '.join([str(number), *filter(None, path.split('/'))])}. {transform.default_label()}"
        if not (self.keeps_dropped and isinstance(transform, Dropping) and transform.drops_rows):
            return _below(path, rows | label >> transform)
        kept, dropped = rows | label >> transform.with_dead_letters()
        for source, tables in _below(path, dropped).items():
            self.dropped[f"{source}/{number}-{step.call.name}".lstrip("/")] = tables
        return _below(path, kept)

    def _check_fit(self, step: Made, is_split: bool) -> None:
        key, takes_splits = step.call.name, step.transform.takes_splits
        if takes_splits and not is_split:
            raise TensorError(f"{key} has `fit_on`, but no `split` comes before it in these steps. Move it after one.")
        if (name := step.transform.fits) is None:
            return
        if is_split and not takes_splits:
            raise TensorError(
                f"{key} would fit {name!r} separately in each split, so the splits would not agree. "
                "Set `fit_on` to the split to fit on, or put it before `split`."
            )
        if name in self.fitted_at:
            raise TensorError(
                f"{key} would fit {name!r} a second time, after {self.fitted_at[name]}. "
                "Fit it once, in the job's `steps`, or give one of the columns another name with `select`."
            )
        self.fitted_at[name] = step.call.place


def _below(path: str, rows: Any) -> _Paths:
    if isinstance(rows, Mapping):
        return {f"{path}/{name}".lstrip("/"): split for name, split in rows.items()}
    return {path: rows}


def _starts_of_branches(paths: _Paths, names: Sequence[str]) -> _Paths:
    if "" in paths:
        return dict.fromkeys(names, forked(paths[""]))
    if set(paths) != set(names):
        raise TensorError(
            f"the branches are {', '.join(names)}, but the splits are {', '.join(paths)}. "
            "Give each split a branch of its name, which may be empty: `name: []`."
        )
    return paths


class _Write(beam.PTransform):
    def __init__(self, destination: Destination, job: dict[str, Any]) -> None:
        super().__init__()
        self._destination, self._job = destination, job

    def expand(self, members: Any) -> beam.PCollection:  # Beam logs a warning for a hint of several
        numbered = [rows | f"Rows {index}" >> Numbered() for index, rows in enumerate(members)]
        return write_numbered(self._destination, numbered, self._job)
