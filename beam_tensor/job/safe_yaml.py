"""YAML as data only: plain values are built, their number is bounded, and no code runs."""

import io
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode
from ruamel.yaml.reader import ReaderError

from beam_tensor.errors import TensorError

_MAX_VALUES = 200_000
_MAX_DEPTH = 32


class _Constructor(SafeConstructor):
    """Leaves 2024-06-01 as text: in a job it names a folder or a column."""


_Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def parse_yaml(text: bytes, path: str) -> tuple[Any, Node]:
    """Return the content, and the nodes that know its lines."""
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


def line_of(node: Node, keys: tuple[Any, ...]) -> int:
    line = node.start_mark.line
    for key in keys:
        # `--set` may have added what the file lacks.
        if isinstance(node, SequenceNode) and isinstance(key, int) and key < len(node.value):
            node = node.value[key]
            line = node.start_mark.line
        elif isinstance(node, MappingNode):
            name, node = next(((name, value) for name, value in node.value if name.value == str(key)), (node, node))
            line = name.start_mark.line
    return int(line) + 1


def dump_yaml(value: Any) -> str:
    """
    >>> dump_yaml({1: float("-inf")})
    '{1: -.inf}'
    """
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style, yaml.allow_unicode, yaml.sort_base_mapping_type_on_output = True, False, False  # type: ignore[assignment]
    yaml.dump(value, text)
    return text.getvalue().removesuffix("...\n").strip()
