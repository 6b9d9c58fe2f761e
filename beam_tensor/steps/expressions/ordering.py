"""Rewriting the parts of an expression that put values in order, where SQL's order is not the true one.

SQL holds NaN to be greater than any number, and orders text by its characters even if it spells numbers or times. A
NaN becomes a null, and text that would come out in the wrong order raises an error. Both depend on one row alone.
"""

import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from beam_tensor.steps.expressions.tree import Node, Part, arguments_of, function_of, rewrite, sql_of, type_of
from beam_tensor.steps.text_order import NUMBER_OR_TIME, SORTS_AS_TEXT, YEAR_FIRST

MISORDERED = "would be ordered by their characters, and not as numbers or times"

_ISO_DATE = r"\d{4}-\d\d-\d\d"
_ISO_UTC = rf"{_ISO_DATE}(?:[T ][\d:.]+(?:Z|\+00:00)?)?"
_OPERATORS = {
    "COMPARE_LESSTHAN": "<",
    "COMPARE_LESSTHANOREQUALTO": "<=",
    "COMPARE_GREATERTHAN": ">",
    "COMPARE_GREATERTHANOREQUALTO": ">=",
}
_AGGREGATES = ("min", "max", "median")
_OF_A_LIST = {
    f"{prefix}{name}" for prefix in ("list_", "array_") for name in (*_AGGREGATES, "sort", "reverse_sort", "grade_up")
} | {"grade_up"}
_BY_NAME = {"aggregate", "array_aggr", "array_aggregate", "list_aggr", "list_aggregate"}


def order_truly(parts: Sequence[Part], schema: pa.Schema) -> bool:
    """Rewrite the nodes that need it, and tell whether any did."""
    changed = False
    for part in parts:
        if pairs := _compared(part.node):
            changed |= _guard_comparison(part, pairs, schema)
        elif (items := _ordered_list(part.node, part, schema)) is not None:
            rewrite(part.node, f"CASE {_list_check(items)} ELSE {sql_of(part.node)} END")
            changed = True
    return changed


def _compared(node: Node) -> list[tuple[str, str, str]]:
    """Return the comparisons that a node makes, each as the keys of its operands around the operator."""
    if node["class"] == "BETWEEN":
        return [("input", ">=", "lower"), ("input", "<=", "upper")]
    return [("left", _OPERATORS[node["type"]], "right")] if node["type"] in _OPERATORS else []


def _guard_comparison(part: Part, pairs: list[tuple[str, str, str]], schema: pa.Schema) -> bool:
    node = part.node
    types = {key: type_of(node[key], part.scopes, schema) for left, _, right in pairs for key in (left, right)}
    floats = [key for key, type in types.items() if type in ("FLOAT", "DOUBLE") and node[key]["class"] != "CONSTANT"]
    for key in floats:
        rewrite(node[key], f"nullif({sql_of(node[key])}, 'NaN')")
    checks = [
        _pair_check(node[left], operator, node[right])
        for left, operator, right in pairs
        if types[left] == types[right] == "VARCHAR" and not (_is_word(node[left]) or _is_word(node[right]))
    ]
    if checks:
        rewrite(node, f"CASE {' '.join(checks)} ELSE {sql_of(node)} END")
    return bool(floats or checks)


def _is_word(node: Node) -> bool:
    return node["class"] == "CONSTANT" and not pc.match_substring_regex(node["literal"]["text"], NUMBER_OR_TIME).as_py()


def _ordered_list(node: Node, part: Part, schema: pa.Schema) -> str | None:
    """Return SQL for the list of texts that a call puts in order, if it does."""
    name = function_of(node)
    if name is None or not (arguments := arguments_of(node)):
        return None
    if name in ("least", "greatest"):
        is_text = all(type_of(argument, part.scopes, schema) == "VARCHAR" for argument in arguments)
        return f"[{', '.join(map(sql_of, arguments))}]" if is_text else None
    aggregate = arguments[-1].get("literal", {}).get("text", "").lower() if name in _BY_NAME else None
    if name in _OF_A_LIST or aggregate in _AGGREGATES:
        type = type_of(arguments[0], part.scopes, schema)
        return sql_of(arguments[0]) if type.startswith("VARCHAR[") and type.count("[") == 1 else None
    return None


def _pair_check(first: Node, operator: str, second: Node) -> str:
    left, right = sql_of(first), sql_of(second)
    is_wrong = _is_misordered(left, operator, right)
    # The commonest comparison is always right for times in UTC, which are much quicker to match than to parse.
    if operator in ("<", ">=") and re.fullmatch(_ISO_DATE, second.get("literal", {}).get("text", "")):
        is_wrong = f"CASE WHEN NOT regexp_full_match({left}, '{_ISO_UTC}') THEN {is_wrong} END"
    return f"WHEN {is_wrong} THEN {_error(left, right)}"


def _list_check(items: str) -> str:
    """Check the neighbours in a list that mostly spells numbers or times."""
    measures = f"list_filter({items}, lambda _text: regexp_matches(_text, '{NUMBER_OR_TIME}'))"
    in_order = f"list_sort(list_distinct({measures}))"
    neighbours = f"list_zip({in_order}, {in_order}[2:])"
    wrong = f"list_filter({neighbours}, lambda _pair: {_is_misordered('_pair[1]', '<=', '_pair[2]')})"
    is_wrong = f"2 * len({measures}) > list_count({items}) AND len({wrong}) > 0"
    return f"WHEN {is_wrong} THEN {_error(f'{wrong}[1][1]', f'{wrong}[1][2]')}"


def _is_misordered(left: str, operator: str, right: str) -> str:
    """Return SQL that is true unless one is a word, or the comparison of the texts is known to give the true answer."""

    def both(pattern: str) -> str:
        return f"regexp_matches({left}, '{pattern}') AND regexp_matches({right}, '{pattern}')"

    def agrees_as(type: str) -> str:
        first, second = (f"TRY_CAST({text} AS {type})" for text in (left, right))
        # The type may be too coarse to tell two values of one length apart.
        can_tell = f"{first} <> {second} OR strlen({left}) <> strlen({right})"
        return f"CASE WHEN {can_tell} THEN ({first} {operator} {second}) = ({left} {operator} {right}) END"

    first, second = (f"translate({text}, '123456789', '000000000')" for text in (left, right))
    is_prefix = f"{both(YEAR_FIRST)} AND (starts_with({first}, {second}) OR starts_with({second}, {first}))"
    is_true = f"""coalesce(
        {agrees_as("DOUBLE")},
        CASE WHEN {both(YEAR_FIRST)} THEN {agrees_as("TIMESTAMPTZ")} END,
        {both(SORTS_AS_TEXT)} AND ({first} = {second} OR {is_prefix})
    )"""
    return f"CASE WHEN {both(NUMBER_OR_TIME)} THEN NOT {is_true} END"


def _error(left: str, right: str) -> str:
    return f"error(concat('the texts ''', {left}, ''' and ''', {right}, ''' {MISORDERED}'))"
