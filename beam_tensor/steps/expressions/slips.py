"""Refusing what is valid SQL, but surely not what its author meant."""

from collections.abc import Sequence

import pyarrow as pa

from beam_tensor.steps.expressions.database import QueryError
from beam_tensor.steps.expressions.tree import Node, Part, arguments_of, function_of, integer_of, type_of

_YEARS = range(1900, 2200)


def refuse_slips(parts: Sequence[Part]) -> None:
    for node, _, _ in parts:
        if _is_whole_slice(node):
            raise QueryError(
                "SQL's slices count from 1 and include their end, so this one takes everything. "
                "Use the step Slice for Python's slices, or write [2:] to leave out the first item, [:-2] the last"
            )
        if date := _unquoted_date(node):
            raise QueryError(
                f"without quotes, a date is arithmetic. Write '{date}', or epoch(DATE '{date}') for its seconds "
                "since 1970"
            )


def refuse_index_zero(parts: Sequence[Part], schema: pa.Schema) -> None:
    """Maps and JSON may have an entry at 0, so this needs the types."""
    for node, _, scopes in parts:
        if node["type"] == "ARRAY_EXTRACT" and integer_of(node["children"][1]) == 0:
            type = type_of(node["children"][0], scopes, schema)
            if type == "VARCHAR" or type.endswith("]"):
                raise QueryError("SQL counts from 1, so there is nothing at [0]. Write [1] for the first item")


def _is_whole_slice(node: Node) -> bool:
    if node["type"] != "ARRAY_SLICE" or len(node["children"]) != 3:
        return False
    # The parser puts an empty list for a bound that was left out.
    start, stop = ("" if function_of(bound) == "list_value" else integer_of(bound) for bound in node["children"][1:])
    return (start, stop) in {(1, ""), (1, -1), (0, -1), ("", -1)}


def _unquoted_date(node: Node) -> str | None:
    """Return as ISO text the date that `2023-12-08`, `2023/12/08` or `12/08/2023` stands for."""
    if (operator := function_of(node)) not in ("-", "/") or len(outer := arguments_of(node)) != 2:
        return None
    if function_of(outer[0]) != operator or len(inner := arguments_of(outer[0])) != 2:
        return None
    first, second, third = (integer_of(number) or 0 for number in (*inner, outer[1]))
    for year, month, day in ((first, second, third), (third, first, second), (third, second, first)):
        if year in _YEARS and 1 <= month <= 12 and 1 <= day <= 31:
            return f"{year}-{month:02}-{day:02}"
    return None
