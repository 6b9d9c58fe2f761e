"""SQL that tells how much memory each row of an expression needs, before that memory is taken.

DuckDB's own limit does not cover the values of expressions. Two things make much out of little: functions such as
`range`, and a lambda that uses a list or a text from outside it, which DuckDB copies for each item.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from beam_tensor.steps.expressions.tree import (
    Loop,
    Node,
    Part,
    Scopes,
    arguments_of,
    function_of,
    loops_of,
    names_in,
    sql_of,
    type_of,
)

# What DuckDB takes for an item of a list that it is still making, and how many items a lambda works on at once.
_ITEM_BYTES, _ITEMS_AT_ONCE = 16, 2048
_PICK_ONE = {"list_extract", "array_extract", "list_element"}
_PICK_IN_PLACE = {"substr", "substring", "left", "right", "split_part", "regexp_extract"}


class Estimate(NamedTuple):
    sql: str  # gives the bytes for a row
    lasts: bool  # whether they may be part of the result


def estimates_of(parts: Sequence[Part], schema: pa.Schema) -> list[Estimate]:
    """Return estimates in an order in which each is safe to evaluate if the earlier ones were small."""
    estimates: list[Estimate] = []
    for part in parts:
        estimates += _copies(part, schema)
        if size := _size_from_arguments(part, schema):
            estimates.append(Estimate(_for_the_row(size, part.scopes), lasts=True))
    return list(dict.fromkeys(estimates))


def _size_from_arguments(part: Part, schema: pa.Schema) -> str | None:
    name = function_of(part.node)
    if name not in ("range", "generate_series", "repeat", "list_resize", "array_resize", "lpad", "rpad"):
        return None
    arguments = arguments_of(part.node)
    if name in ("range", "generate_series"):
        is_time = len(arguments) == 3 and type_of(arguments[2], part.scopes, schema) == "INTERVAL"
        numbers = [f"epoch({sql})" if is_time else f"{sql}::DOUBLE" for sql in map(sql_of, arguments)]
        start, stop, step = ["0", *numbers, "1"] if len(numbers) == 1 else [*numbers, "1"][:3]
        return f"greatest(0, {_ITEM_BYTES} * ({stop} - {start}) / nullif({step}, 0))"
    each = {"lpad": "1", "rpad": "1"}.get(name, str(_ITEM_BYTES))
    if name == "repeat":
        each = _size(arguments[0], part.scopes, schema) or each
    return f"greatest(0, {each} * {sql_of(arguments[1])}::DOUBLE)"


def _copies(part: Part, schema: pa.Schema) -> Iterator[Estimate]:
    """Estimate a node's arguments that come from outside its lambda, and then what it makes of them."""
    node, _, scopes = part
    if not loops_of(scopes):
        return
    is_lambda = node["class"] == "LAMBDA"
    arguments = [node["expr"]] if is_lambda else arguments_of(node) if function_of(node) else node.get("children", [])
    is_picked = node["type"] == "ARRAY_EXTRACT" or function_of(node) in _PICK_ONE
    for argument in arguments:
        depth = _depth_of(argument, scopes)
        if depth is None or not (size := _size(argument, scopes[:depth], schema)):
            continue
        made = None if is_picked else _size(argument if is_lambda else node, scopes, schema)
        if argument["class"] != "COLUMN_REF" or (made and function_of(node) not in _PICK_IN_PLACE):
            copies = f"least({_ITEMS_AT_ONCE}, coalesce({_for_the_row('1', scopes[depth:])}, 0))"
            yield Estimate(_for_the_row(f"{size} * {copies}", scopes[:depth]), lasts=False)
        if made:
            yield Estimate(_for_the_row(made, scopes), lasts=True)


def _depth_of(node: Node, scopes: Scopes) -> int | None:
    """Return how many scopes lie outside the first lambda in which a node's value is always the same, if any."""
    names, depth = {name.lower() for name in names_in(node)}, None
    for index, scope in reversed(list(enumerate(scopes))):
        if isinstance(scope, Loop):
            if names & {name.lower() for name in scope.parameters}:
                break
            depth = index
    return depth if names and node["class"] != "LAMBDA" else None


def _size(node: Node, scopes: Scopes, schema: pa.Schema) -> str | None:
    type = type_of(node, scopes, schema)
    if type == "VARCHAR":
        return f"strlen({sql_of(node)})"
    return f"{_ITEM_BYTES} * len({sql_of(node)})" if type.endswith("]") else None


def _for_the_row(sql: str, scopes: Scopes) -> str:
    """Add up a number over all the times that it is evaluated."""
    for scope in reversed(scopes):
        sql = f"list_sum({scope.around(sql)})" if isinstance(scope, Loop) else scope.around(sql)
    return sql
