"""An expression as the tree that DuckDB's parser makes of it, and the types of its parts."""

import json
import uuid
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from beam_tensor.steps.expressions.database import QueryError, connection

Node = dict[str, Any]

_TOO_DEEP = "this is nested too deeply. Write a long sum as list_sum([a, b, ...]), or compute it in several steps"
_PRINTED_DEPTH = 100
_REDUCERS = {"list_reduce", "array_reduce", "reduce"}


class Loop(NamedTuple):
    """A lambda, whose body is evaluated for each item of `source`."""

    source: Node
    parameters: tuple[str, ...]
    reduces: bool

    def around(self, sql: str) -> str:
        """Return SQL for the list of the values of `sql`. A reducer's running value is taken to be like an item."""
        first, *others = ['"' + name.replace('"', '""') + '"' for name in self.parameters]
        if self.reduces and others:
            sql, others = f"list_transform([{first}], lambda {others[0]}: {sql})[1]", others[1:]
        return f"list_transform({sql_of(self.source)}, lambda {', '.join([first, *others])}: {sql})"


class Branch(NamedTuple):
    """A result of a CASE, which is evaluated if `condition` holds and none of `earlier` does."""

    earlier: tuple[Node, ...]
    condition: Node | None

    def around(self, sql: str) -> str:
        others = "".join(f"WHEN {sql_of(node)} THEN NULL " for node in self.earlier)
        return f"CASE {others}WHEN {sql_of(self.condition) if self.condition else 'true'} THEN {sql} END"


Scopes = tuple[Loop | Branch, ...]


class Part(NamedTuple):
    node: Node
    parent: Node | None
    scopes: Scopes  # the outermost first


def parse(text: str) -> Node:
    parsed = _serialise(f"SELECT {text}")
    if parsed["error"]:
        raise QueryError(parsed["error_message"])
    select, plain = parsed["statements"][0]["node"], _serialise("SELECT 1")["statements"][0]["node"]
    is_plain = len(parsed["statements"]) == 1 and {**select, "select_list": None} == {**plain, "select_list": None}
    if not is_plain or len(select["select_list"]) != 1 or select["select_list"][0]["alias"]:
        raise QueryError('this is more than one expression. Put a name that has spaces in "double quotes"')
    return dict(select["select_list"][0])


def sql_of(node: Node) -> str:
    """DuckDB prints only shallow trees, so the deep parts of a long sum are printed by themselves and put in."""
    deep: dict[str, Node] = {}

    def pruned(value: Any, depth: int) -> Any:
        if isinstance(value, list):
            return [pruned(child, depth + 1) for child in value]
        if not isinstance(value, dict):
            return value
        if depth > _PRINTED_DEPTH and (value.get("is_operator") or value.get("class") == "CASE"):
            deep[name := f"part_{uuid.uuid4().hex}"] = value
            return {**_column([name]), "alias": value["alias"]}
        return {key: pruned(child, depth + 1) for key, child in value.items()}

    query = _serialise("SELECT 1")
    query["statements"][0]["node"]["select_list"] = [pruned({**node, "alias": ""}, 0)]
    sql = _call("json_deserialize_sql", json.dumps(query)).removeprefix("SELECT ")
    for name, part in deep.items():
        sql = sql.replace(name, sql_of(part))
    return f"({sql})"


def rewrite(node: Node, sql: str) -> None:
    """Put another expression in a node's place."""
    new = {**parse(sql), "alias": node["alias"]}
    node.clear()
    node.update(new)


def parts(tree: Node) -> list[Part]:
    """Return every node, each after all that it needs to be evaluated."""
    found, waiting = [], [Part(tree, None, ())]
    while waiting:
        found.append(part := waiting.pop())
        waiting += [Part(child, part.node, part.scopes + scopes) for child, scopes in _children(part.node)]
    return found[::-1]


def function_of(node: Node) -> str | None:
    return node["function_name"].lower() if node["class"] == "FUNCTION" else None


def arguments_of(call: Node) -> list[Node]:
    """In `text.lower()` the first stands where a schema would. The parser itself puts some functions in `main`."""
    arguments, path = [argument["expression"] for argument in call["arguments"]], call["qualified_name"]["path"][:-1]
    if not path or path[0] in ("main", "system"):
        return arguments
    return [_column(path), *arguments]


def names_in(tree: Node) -> set[str]:
    return {node["column_names"][0] for node, _, _ in parts(tree) if node["class"] == "COLUMN_REF"}


def integer_of(node: Node) -> int | None:
    is_integer = node["class"] == "CONSTANT" and node["literal"]["kind"] == "INTEGER"
    return int(node["literal"]["text"]) if is_integer else None


def type_of(node: Node, scopes: Scopes, schema: pa.Schema) -> str:
    """Return the name of a node's SQL type, or nothing if it has none by itself."""
    sql = sql_of(node)
    for loop in reversed(loops_of(scopes)):
        sql = f"{loop.around(sql)}[1]"
    try:
        return bound_type(sql, schema)
    except QueryError:
        return ""


def bound_type(sql: str, schema: pa.Schema) -> str:
    with connection() as database:
        return str(database.from_arrow(pa.Table.from_batches([], schema).__arrow_c_stream__()).project(sql).types[0])


def loops_of(scopes: Scopes) -> Sequence[Loop]:
    return [scope for scope in scopes if isinstance(scope, Loop)]


def _column(path: list[str]) -> Node:
    return {"class": "COLUMN_REF", "type": "COLUMN_REF", "alias": "", "column_names": path}


def _children(node: Node) -> Iterator[tuple[Node, Scopes]]:
    if node["class"] == "CASE":
        conditions = tuple(check["when_expr"] for check in node["case_checks"])
        for index, check in enumerate(node["case_checks"]):
            yield check["when_expr"], (Branch(conditions[:index], None),) if index else ()
            yield check["then_expr"], (Branch(conditions[:index], check["when_expr"]),)
        yield node["else_expr"], (Branch(conditions, None),)
    elif node["class"] == "FUNCTION":
        arguments = arguments_of(node)
        for index, argument in enumerate(arguments):
            # `json -> '$.key'` parses as a lambda too.
            if index and argument["class"] == "LAMBDA" and argument["expr"]["class"] != "CONSTANT":
                names = (name["column_names"][0] for name, _, _ in parts(argument["lhs"]) if "column_names" in name)
                yield argument, (Loop(arguments[0], tuple(names), function_of(node) in _REDUCERS),)
            else:
                yield argument, ()
        yield from ((child, ()) for child in _nodes_in([node["filter"], node["order_bys"]]))
    else:
        yield from ((child, ()) for child in _nodes_in(list(node.values())))


def _nodes_in(value: Any) -> Iterator[Node]:
    if isinstance(value, dict) and "class" in value:
        yield value
    elif isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _nodes_in(child)


def _serialise(query: str) -> Node:
    try:
        return dict(json.loads(_call("json_serialize_sql", query)))
    except RecursionError:
        raise QueryError(_TOO_DEEP) from None


def _call(function: str, text: str) -> str:
    # As a literal, because binding a parameter makes DuckDB import pandas.
    literal = f"decode(unhex('{text.encode().hex()}'))"
    with connection() as database:
        return str(database.execute(f"SELECT {function}({literal})").fetchall()[0][0])
