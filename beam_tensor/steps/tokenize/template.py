"""Rendering a chat template as `transformers` does. Templates come from strangers, so they run in Jinja's sandbox."""

import json
import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NoReturn

import jinja2
from jinja2 import meta, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment, SecurityError

Message = Mapping[str, Any]

# The variable that is printed at both ends of each generation block.
GENERATION_EDGE = "_generation_edge"
_DICT_ATTRIBUTES = frozenset(dir(dict))
_LOOP_FACTS = frozenset(["first", "last", "index", "index0"])
_KEYWORD = re.compile(r"[<\[/]\S{3,}")


class Template:
    def __init__(self, source: str, variables: Mapping[str, Any], now: datetime) -> None:
        sandbox = _Sandbox(trim_blocks=True, lstrip_blocks=True, extensions=[_Generation, loopcontrols])
        # What draws at random would give other rows on each run, and the class `dict` has methods that mutate.
        del sandbox.filters["random"], sandbox.globals["lipsum"]
        sandbox.filters["tojson"] = _to_json
        sandbox.globals.update(dict=lambda *pairs, **more: dict(*pairs, **more), raise_exception=_raise_exception)
        tree = sandbox.parse(source)
        used = meta.find_undeclared_variables(tree)
        self.has_generation_marks = any(name.name == GENERATION_EDGE for name in tree.find_all(nodes.Name))
        self.source, self.reads_date = source, "strftime_now" in used
        constants = {node.value.strip() for node in tree.find_all(nodes.Const) if isinstance(node.value, str)}
        # What the template may look for in a message and act on, such as `</think>` and `/no_think`.
        self.keywords = set(filter(_KEYWORD.fullmatch, constants))
        self._template = sandbox.from_string(tree)
        defaults = {"tools": None, "documents": None, "add_generation_prompt": False, GENERATION_EDGE: ""}
        self._variables = {
            **sandbox.globals,
            "strftime_now": lambda format: now.strftime(format),
            **defaults,
            **variables,
        }

    def render(self, messages: Sequence[Message], **variables: Any) -> str:
        # `Template.render` would gather the globals again for each chat, which takes as long as a short template.
        context = self._template.new_context({**self._variables, **variables, "messages": messages}, shared=True)
        return "".join(self._template.root_render_func(context))


class _Sandbox(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        """Take a short way to `message.role` and `loop.first`, whose checks would be most of a template's time."""
        if type(obj) is LoopContext and attribute in _LOOP_FACTS:
            return getattr(obj, attribute)
        if type(obj) is dict and attribute not in _DICT_ATTRIBUTES:
            return obj[attribute] if attribute in obj else self.undefined(obj=obj, name=attribute)
        return super().getattr(obj, attribute)

    def unsafe_undefined(self, obj: Any, attribute: str) -> jinja2.Undefined:
        """Refuse a private attribute at once. Jinja would print nothing for it, and so lose whatever it holds."""
        if attribute.startswith("_"):
            raise SecurityError(f"a template may not read the attribute {attribute!r}, which starts with _")
        return super().unsafe_undefined(obj, attribute)


class _Generation(Extension):
    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        start, end = (nodes.Output([nodes.Name(GENERATION_EDGE, "load")]) for _ in range(2))
        return nodes.Scope([start, *body, end]).set_lineno(line)


def _to_json(
    value: Any, ensure_ascii: bool = False, indent: Any = None, separators: Any = None, sort_keys: bool = False
) -> str:
    """Jinja's own filter sorts keys and escapes for HTML."""
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


def _raise_exception(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)
