"""Loading a job file. It is data: only plain YAML values are built, and no code runs."""

from dataclasses import dataclass
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode
from ruamel.yaml.reader import ReaderError

from beam_tensor.errors import TensorError, suggest
from beam_tensor.storage.store import explained

_KEYS = ("input", "steps", "output", "dead_letters")
# Room for a list of 100,000 input files.
_MAX_BYTES = 16 << 20
_MAX_VALUES = 200_000
_MAX_DEPTH = 32


class _Constructor(SafeConstructor):
    """Leaves 2024-06-01 as text: in a job it names a folder or a column."""


_Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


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
    with explained(f"read {path}", "Give the path of a job file."), open(path, "rb") as file:
        text = file.read(_MAX_BYTES + 1)
    if len(text) > _MAX_BYTES:
        raise TensorError(f"{path} is too large to be a job file. Give the path of one, and that of data with --input.")
    # YAML 1.2, in which 1e-3 is a number, `no` is text and a repeated key is an error.
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    try:
        root = yaml.compose(text) or yaml.compose("null")  # an empty file has no node
        _count_values(root, 0, {})
        return yaml.constructor.construct_document(root), root
    except MarkedYAMLError as error:
        problem = ", ".join(filter(None, [error.context, error.problem]))
        line = (error.problem_mark or error.context_mark).line + 1
        raise TensorError(f"{path}, line {line}: {problem}. Mend the YAML.") from error
    except ReaderError as error:
        line = text.count(b"\n", 0, error.position) + 1
        raise TensorError(f"{path}, line {line}: this is not text in UTF-8. Save the job file as UTF-8.") from error
    except RecursionError as error:
        raise TensorError(f"{path} is nested more than {_MAX_DEPTH} levels deep. Mend the YAML.") from error
    except (YAMLError, ValueError, LookupError, TypeError, AssertionError) as error:  # as from `!!bool maybe`
        raise TensorError(f"{path} has a value that YAML cannot read ({error}). Mend the YAML.") from error


def _count_values(node: Node, depth: int, counted: dict[int, int]) -> int:
    """Count what a node holds once its aliases are spelt out, which a few lines can make billions, or endless."""
    if depth > _MAX_DEPTH:
        problem = f"this is nested more than {_MAX_DEPTH} levels deep, or holds itself"
        raise MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
    if id(node) not in counted:
        children = node.value if isinstance(node, SequenceNode) else []
        if isinstance(node, MappingNode):
            children = [child for pair in node.value for child in pair]
        counted[id(node)] = 1 + sum(_count_values(child, depth + 1, counted) for child in children)
    if counted[id(node)] > _MAX_VALUES:
        problem = f"this holds more than {_MAX_VALUES:,} values, counting those of its aliases"
        raise MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
    return counted[id(node)]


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
