"""Reading an expression with DuckDB's parser, and refusing what is not a function of one row."""

import json
from functools import cache
from typing import NamedTuple

from beam_tensor.steps.expressions.database import QueryError, connection
from beam_tensor.steps.expressions.slips import refuse_slips
from beam_tensor.steps.expressions.tree import Node, arguments_of, function_of, names_in, parse, parts

_OTHER_ROWS = "reads other rows. For the items of one row, use a list function such as list_sum or list_max"
_UNREPEATABLE = "can differ from run to run. Write the value out, or draw numbers with Uniform or Normal"
_UNNAMED = "does not name its columns. Write their names out"
_REFUSED_CLASSES = {
    "WINDOW": f"a window function {_OTHER_ROWS}",
    "SUBQUERY": "a subquery, which ANY and ALL are too, could read other rows. Use list_contains or list_filter",
    "STAR": f"* or COLUMNS {_UNNAMED}",
    "POSITIONAL_REFERENCE": f"a position such as #1 {_UNNAMED}",
    "PARAMETER": "a parameter such as ? has no value. Write the value out",
}
# DuckDB's catalog calls these consistent.
_OF_THE_MOMENT = {"current_localtime", "current_localtimestamp", "json_serialize_plan", "version"}
# Functions that are written without brackets, and so parse as columns.
_CLOCKS = {"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"}
_PICKING = ("slice", "filter", "select", "where", "reverse", "concat", "append", "prepend", "pop_back", "pop_front")
_KEEP_ITEMS = {"||", *(f"{prefix}_{name}" for prefix in ("list", "array") for name in _PICKING)}


class Syntax(NamedTuple):
    # The names that must be columns, and those that may also be the parameters of a lambda.
    columns: frozenset[str]
    parameters: frozenset[str]
    is_bare_column: bool
    names_decimal: bool
    source_of_items: str | None
    # The same, where the items may also be cast.
    source_of_values: str | None


class _Function(NamedTuple):
    kinds: list[str]
    is_consistent: bool
    definitions: list[str]


def read_syntax(text: str) -> Syntax:
    """Return what an expression reads, or raise a `QueryError` that says why it is refused."""
    found = parts(tree := parse(text))
    if refusal := _refusal(tree, ()):
        raise QueryError(refusal)
    refuse_slips(found)
    nodes = [part.node for part in found]
    # `json -> '$.key'` parses as a lambda too, so a parameter is read from the table if a column has its name.
    parameters = {name for node in nodes if node["class"] == "LAMBDA" for name in names_in(node["lhs"])}
    bound = {name.lower() for name in parameters}
    columns = {name for name in names_in(tree) if name.lower() not in bound}
    is_bare_column = tree["class"] == "COLUMN_REF" and len(tree["column_names"]) == 1
    types = json.dumps([node.get("type_expr") for node in nodes]).upper()
    names_decimal = "DECIMAL" in types or "NUMERIC" in types
    sources = _source_of_items(tree), _source_of_items(tree, through_casts=True)
    return Syntax(frozenset(columns), frozenset(parameters), is_bare_column, names_decimal, *sources)


def _source_of_items(node: Node, through_casts: bool = False) -> str | None:
    """Return the column whose items a tree only picks or joins others to, if it does."""
    while node["class"] != "COLUMN_REF":
        if node["type"] == "ARRAY_SLICE":
            node = node["children"][0]
        elif through_casts and node["class"] == "CAST":
            node = node["child"]
        elif function_of(node) in _KEEP_ITEMS and (arguments := arguments_of(node)):
            node = next((argument for argument in arguments if names_in(argument)), arguments[0])
        else:
            return None
    return node["column_names"][0] if len(node["column_names"]) == 1 else None


def _refusal(tree: Node, macros: tuple[str, ...]) -> str | None:
    """`macros` are those whose definitions led here."""
    for node, _, _ in reversed(parts(tree)):
        if refusal := _REFUSED_CLASSES.get(node["class"]):
            return refusal
        if node["class"] == "COLUMN_REF" and macros and node["column_names"][0].lower() in _CLOCKS:
            return f"{macros[0]}() {_UNREPEATABLE}"
        if node["class"] == "FUNCTION" and (refusal := _refusal_of_call(node, macros)):
            return refusal
    return None


def _refusal_of_call(call: Node, macros: tuple[str, ...]) -> str | None:
    name = call["function_name"].lower()
    written = (*macros, name)[0]
    if name in ("unnest", "unlist"):
        return f"{written}() would add rows. Use Slide with a length of 1"
    function = _functions().get(name)
    if function is None or name == "error" or name in macros:
        return None
    if "aggregate" in function.kinds and "scalar" not in function.kinds:
        return f"{written}() {_OTHER_ROWS}"
    if not function.is_consistent or name in _OF_THE_MOMENT or (name == "age" and len(arguments_of(call)) == 1):
        return f"{written}() {_UNREPEATABLE}"
    refusals = (_refusal(parse(definition), (*macros, name)) for definition in function.definitions)
    return next(filter(None, refusals), None)


@cache
def _functions() -> dict[str, _Function]:
    query = """
        SELECT lower(function_name), list(function_type), coalesce(bool_or(stability = 'CONSISTENT'), true),
            coalesce(list(macro_definition) FILTER (function_type = 'macro'), [])
        FROM duckdb_functions() GROUP BY 1
    """
    with connection() as database:
        return {name: _Function(*facts) for name, *facts in database.execute(query).fetchall()}


def unknown_name_refusal(name: str) -> str | None:
    """Say why a name that is no column cannot be used either, if it is one of SQL's clocks."""
    return f"{name} {_UNREPEATABLE}" if name.lower() in _CLOCKS else None
