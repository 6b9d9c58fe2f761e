"""The keys of a job, from a job file or a dict."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from beam_tensor.arguments import check_name
from beam_tensor.errors import TensorError, suggest
from beam_tensor.job.json_form import from_json_form
from beam_tensor.job.overrides import overridden
from beam_tensor.job.safe_yaml import line_of, parse_yaml
from beam_tensor.storage.outputs.destination import check_folder_name
from beam_tensor.storage.store import explained

_KEYS = ("input", "inputs", "source_column", "steps", "branches", "serve", "fitted", "output", "dead_letters")
# Room for a list of 100,000 input files.
_MAX_BYTES = 16 << 20

# Says where the value under some keys stands, for a message.
_Place = Callable[..., str]


@dataclass(frozen=True)
class Call:
    """A transform by its name in snake case, its arguments, and where the job says so."""

    name: str
    arguments: dict[str, Any]
    place: str


class NamedInput(NamedTuple):
    source: Call
    steps: list[Call]


@dataclass(frozen=True)
class Job:
    input: Call | None  # or else:
    inputs: dict[str, NamedInput]
    source_column: str | None
    steps: list[Call]
    branches: dict[str, list[Call]]
    serve: list[Call]  # run only by `load_transform`, after `steps`
    fitted: str | None  # an earlier output, whose fitted values take the place of fitting
    output: Call
    dead_letters: Call | None
    places: dict[str, str]  # of its keys

    @property
    def all_steps(self) -> list[Call]:
        lists = [*(input.steps for input in self.inputs.values()), self.steps, *self.branches.values(), self.serve]
        return [call for calls in lists for call in calls]


def load_job(
    job: str | os.PathLike[str] | Mapping[str, Any],
    input: str | None = None,
    output: str | None = None,
    overwrite: bool = False,
    *,
    fitted: str | None = None,
    overrides: Sequence[str] = (),
) -> Job:
    """Read a job file, or a dict of the same keys. The other arguments take the place of what it says."""
    name, content, place = _open(job)
    if not isinstance(content, dict):
        raise TensorError(f"{name} must hold the keys input, steps and output.")
    for override in overrides:
        content = overridden(content, override)
    for key in content:
        if key not in _KEYS:
            raise TensorError(f"{place(key)}: there is no key {key!r}. {suggest(str(key), _KEYS)}")

    def end(key: str, override: str | None) -> dict[str, Any]:
        if content.get(key) is None and override is None:
            raise TensorError(f"{name} has no {key}. Add `{key}: PATH`, or pass --{key}.")
        arguments = _arguments(content.get(key))
        if override is None:
            return arguments
        return {"path": override} if "rows" in arguments else {**arguments, "path": override}

    def write(key: str, override: str | None) -> Call:
        return Call("write_tensors", end(key, override) | ({"overwrite": True} if overwrite else {}), place(key))

    inputs = {key: _named_input(value, place, key) for key, value in _named(content, "inputs", place).items()}
    if inputs and ("input" in content or input is not None):
        raise TensorError(f"{place('inputs')}: `inputs` takes the place of `input` and --input. Keep one of them.")
    if "source_column" in content and not inputs:
        raise TensorError(f"{place('source_column')}: source_column is for named `inputs`. Leave it out.")
    if (source_column := content.get("source_column", "source")) is not None:
        check_name(f"{place('source_column')}: source_column", source_column)
    fitted = content.get("fitted") if fitted is None else fitted
    if fitted is not None and not (isinstance(fitted, str | os.PathLike) and fitted):
        raise TensorError(f"{place('fitted')}: fitted must be the folder of an output, not {fitted!r}.")
    return Job(
        None if inputs else _source(end("input", input), place("input")),
        inputs,
        source_column,
        _steps(content.get("steps"), place, "steps"),
        {key: _steps(value, place, "branches", key) for key, value in _named(content, "branches", place).items()},
        _steps(content.get("serve"), place, "serve"),
        fitted and os.fspath(fitted),
        write("output", output),
        write("dead_letters", None) if "dead_letters" in content else None,
        {key: place(key) for key in content},
    )


def _open(job: Any) -> tuple[str, Any, _Place]:
    if isinstance(job, Mapping):
        return "The job", from_json_form(job), lambda *keys: "job" + "".join(f"[{key!r}]" for key in keys)
    if not isinstance(job, str | os.PathLike):
        raise TensorError(f"A job is the path of a job file, or a dict of the same keys, not {job!r}.")
    path = os.fspath(job)
    with explained(f"read {path}", "Give the path of a job file."), open(path, "rb") as file:
        text = file.read(_MAX_BYTES + 1)
    if len(text) > _MAX_BYTES:
        raise TensorError(f"{path} is too large to be a job file. Give the path of one, and that of data with --input.")
    content, root = parse_yaml(text, path)
    return path, from_json_form(content), lambda *keys: f"{path}, line {line_of(root, keys)}"


def _named(content: dict[str, Any], key: str, place: _Place) -> dict[str, Any]:
    if key not in content:
        return {}
    if not isinstance(content[key], dict) or not content[key]:
        example = "web: data/web/" if key == "inputs" else "train: [shuffle]"
        raise TensorError(f"{place(key)}: {key} must give each a name, as in `{key}: {{{example}}}`.")
    return {check_folder_name(place(key, name), name): value for name, value in content[key].items()}


def _arguments(value: Any) -> dict[str, Any]:
    return dict(value) if isinstance(value, dict) else {"path": value}


def _named_input(value: Any, place: _Place, name: str) -> NamedInput:
    arguments = _arguments(value)
    steps = _steps(arguments.pop("steps", None), place, "inputs", name, "steps")
    return NamedInput(_source(arguments, place("inputs", name)), steps)


def _source(arguments: dict[str, Any], place: str) -> Call:
    if "rows" in arguments:
        return Call("rows", {"n": arguments.pop("rows"), **arguments}, place)
    return Call("read_sequences", arguments, place)


def _steps(steps: Any, place: _Place, *keys: str) -> list[Call]:
    if steps and not isinstance(steps, list | tuple):
        raise TensorError(f"{place(*keys)}: steps must be a list, with a dash before each.")
    return [_step(step, place(*keys, index)) for index, step in enumerate(steps or [])]


def _step(step: Any, place: str) -> Call:
    if isinstance(step, str):
        return Call(step, {}, place)
    if isinstance(step, dict) and len(step) == 1:
        ((name, arguments),) = step.items()
        if arguments is None or isinstance(arguments, dict):
            return Call(str(name), arguments or {}, place)
    raise TensorError(f"{place}: a step is one name with its arguments, such as `- batch: {{size: 32}}`.")
