"""Loading a job file. It is data: only plain YAML values are built, and no code runs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from beam_tensor.errors import TensorError, suggest
from beam_tensor.storage.store import explained

_KEYS = ("input", "steps", "output", "dead_letters")


@dataclass(frozen=True)
class Call:
    """A transform by its name in snake case, its arguments, and where the job file says so."""

    name: str
    arguments: dict[str, Any]
    place: str


@dataclass(frozen=True)
class Job:
    input: Call
    steps: list[Call]
    output: Call
    dead_letters: Call | None


def load_job(path: str, input: str | None = None, output: str | None = None, overwrite: bool = False) -> Job:
    """Read a job file. The other arguments take the place of what it says."""
    content, root = _parse(path)

    def place(*keys: Any) -> str:
        return f"{path}, line {_line_of(root, keys)}"

    if not isinstance(content, dict):
        raise TensorError(f"{path} must hold the keys input, steps and output.")
    for key in content:
        if key not in _KEYS:
            raise TensorError(f"{place(key)}: there is no key {key!r}. {suggest(str(key), _KEYS)}")

    def end(key: str, override: str | None) -> Call:
        value = content.get(key)
        if value is None and override is None:
            raise TensorError(f"{path} has no {key}. Add `{key}: PATH`, or pass --{key}.")
        arguments = dict(value) if isinstance(value, dict) else {"path": value}
        if override is not None:
            arguments = {"path": override} if "rows" in arguments else {**arguments, "path": override}
        if key != "input":
            return Call("write_tensors", {**arguments, "overwrite": True} if overwrite else arguments, place(key))
        if "rows" in arguments:
            return Call("rows", {"n": arguments.pop("rows"), **arguments}, place(key))
        return Call("read_sequences", arguments, place(key))

    steps = content.get("steps") or []
    if not isinstance(steps, list):
        raise TensorError(f"{place('steps')}: steps must be a list, with a dash before each.")
    return Job(
        end("input", input),
        [_step(step, place("steps", index)) for index, step in enumerate(steps)],
        end("output", output),
        end("dead_letters", None) if "dead_letters" in content else None,
    )


def _parse(path: str) -> tuple[Any, Node]:
    with explained(f"read {path}", "Give the path of a job file."):
        text = Path(path).read_bytes()
    # YAML 1.2, in which 1e-3 is a number, `no` is text and a repeated key is an error.
    try:
        return YAML(typ="safe", pure=True).load(text), YAML(typ="safe", pure=True).compose(text)
    except MarkedYAMLError as error:
        raise TensorError(f"{path}, line {error.problem_mark.line + 1}: {error.problem}. Mend the YAML.") from error
    except (YAMLError, ValueError) as error:
        raise TensorError(f"{path} is not YAML in UTF-8: {str(error).splitlines()[0]}.") from error


def _step(step: Any, place: str) -> Call:
    if isinstance(step, str):
        return Call(step, {}, place)
    if isinstance(step, dict) and len(step) == 1:
        ((name, arguments),) = step.items()
        if arguments is None or isinstance(arguments, dict):
            return Call(str(name), arguments or {}, place)
    raise TensorError(f"{place}: a step is one name with its arguments, such as `- batch: {{size: 32}}`.")


def _line_of(node: Node, keys: tuple[Any, ...]) -> int:
    line = node.start_mark.line
    for key in keys:
        if isinstance(node, SequenceNode):
            node = node.value[key]
            line = node.start_mark.line
        elif isinstance(node, MappingNode):
            name, node = next(((name, value) for name, value in node.value if name.value == str(key)), (node, node))
            line = name.start_mark.line
    return int(line) + 1
