"""Evaluating an expression on the rows of a table."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from beam_tensor.arrow.bfloat16 import is_bfloat16
from beam_tensor.arrow.blanks import blank
from beam_tensor.arrow.conform import conform
from beam_tensor.arrow.ragged import combined
from beam_tensor.arrow.records import widen_bfloat16
from beam_tensor.arrow.schemas import is_sequence
from beam_tensor.arrow.take import take_rows
from beam_tensor.chunks import marks
from beam_tensor.chunks.padding import require_unpadded
from beam_tensor.errors import RowError, TensorError, suggest
from beam_tensor.steps.expressions.database import QueryError
from beam_tensor.steps.expressions.ordering import MISORDERED
from beam_tensor.steps.expressions.query import MAX_NEEDED_BYTES, Needs, Query, above_the_limit, prepare, run_together
from beam_tensor.steps.expressions.syntax import read_syntax, unknown_name_refusal
from beam_tensor.steps.text_order import MEND

_MAX_QUOTED = 120
_DECLARE = "If a text column holds numbers or times, give it that type with the reader's `types`"


class Expression:
    """A function of one row. It is checked when it is made, and against the columns whenever it is evaluated.

    >>> Expression("Compute", "len(x) * 0.5").evaluate(pa.table({"x": [[7], [8, 9]]})).to_pylist()
    [0.5, 1.0]
    """

    def __init__(self, step: str, text: Any) -> None:
        if not isinstance(text, str) or not text.strip():
            raise TensorError(f'{step}: an expression must be SQL text, such as "len(items) >= 3", not {text!r}.')
        self.step, self.text = step, text
        try:
            self._syntax = read_syntax(text)
        except QueryError as error:
            raise self._refusal(str(error)) from None

    def __str__(self) -> str:
        line = " ".join(self.text.split())
        return line if len(line) <= _MAX_QUOTED else f"{line[:_MAX_QUOTED]}..."

    def bare_column(self, schema: pa.Schema) -> str | None:
        """Return the column whose name is the whole expression, if there is one."""
        return self.columns_in(schema.names)[0] if self._syntax.is_bare_column else None

    def source_of_items(self, schema: pa.Schema, through_casts: bool = False) -> str | None:
        """Return the column of which the expression only picks items, as a slice does, if there is one."""
        name = ((self._syntax.source_of_values if through_casts else self._syntax.source_of_items) or "").lower()
        return next((column for column in self.columns_in(schema.names) if column.lower() == name), None)

    def made_bytes(self, table: pa.Table) -> np.ndarray | None:
        """Return the most that each row's value takes, for an expression such as `range(n)` that makes it grow."""
        if self._syntax.is_bare_column:
            return None
        given = self._given(table)
        query = self._query(given.schema)
        return self._needs(query, given).lasting if any(estimate.lasts for estimate in query.estimates) else None

    def is_small(self, table: pa.Table) -> bool:
        """Tell whether it computes one number, truth value or time for each row, in little memory."""
        return not self._syntax.is_bare_column and self._query(self._given(table).schema).is_small

    def evaluate(self, table: pa.Table) -> pa.ChunkedArray:
        """Return a value for each row. Filler rows get the type's zero, and their blanks cannot make it fail."""
        given = self._given(table)
        is_real = table.column(marks.ROW_MASK).to_numpy() != 0 if marks.has_row_mask(table.schema) else np.True_
        if is_real.all():
            return self._values(given)
        real = np.flatnonzero(is_real)
        try:
            values = self._values(take_rows(given, real))
        except RowError as error:
            raise RowError(real[error.row], error.problem, error.mend) from None
        with_blank = pa.table([pa.chunked_array([*values.chunks, blank(values.type)], values.type)], ["value"])
        return take_rows(with_blank, np.where(is_real, np.cumsum(is_real) - 1, len(values))).column(0)

    def columns_in(self, present: Sequence[str]) -> list[str]:
        """SQL ignores the case of a name, but where two columns differ in nothing else, the exact one is meant."""
        found: dict[str, str] = {}
        for name in sorted(self._syntax.columns | self._syntax.parameters):
            matches = [name] if name in present else [column for column in present if column.lower() == name.lower()]
            # Left to DuckDB, a missing column `user` would be the name of the database's user.
            if not matches and name in self._syntax.columns:
                raise self._refusal(unknown_name_refusal(name) or _no_column(name, present))
            for match in matches:
                if (other := found.setdefault(match.lower(), match)) != match:
                    raise self._refusal(f"SQL cannot tell {other!r} from {match!r}. Rename one with Select")
        return list(found.values())

    def _given(self, table: pa.Table) -> pa.Table:
        """DuckDB sees only the columns that are named, so it changes no other."""
        names = self.columns_in(table.schema.names)
        require_unpadded(self.step, table.schema, names)
        readable = {name: _readable(table.field(name), table.column(name)) for name in names}
        return pa.table(readable or {"rows": np.zeros(table.num_rows, np.int8)})

    def _query(self, schema: pa.Schema) -> Query:
        keeps_decimals = self._syntax.names_decimal or any("decimal" in str(field.type) for field in schema)
        try:
            return prepare(self.text, schema, keeps_decimals)
        except QueryError as error:
            compares_text = str(error).startswith("Cannot") and "VARCHAR" in str(error)
            raise self._refusal(f"{error}. {_DECLARE}" if compares_text else str(error)) from None

    def _values(self, table: pa.Table) -> pa.ChunkedArray:
        query = self._query(table.schema)
        peak = self._needs(query, table).peak if query.estimates else None
        try:
            return query.run(table, peak)
        except QueryError as error:
            raise self._blame(query, table, peak, error) from None

    def _needs(self, query: Query, table: pa.Table) -> Needs:
        needs = query.needs(table)
        if len(large := np.flatnonzero(needs.peak > MAX_NEEDED_BYTES)):
            sizes = above_the_limit(needs.peak[large[0]])
            mend = "Make less of each row, or cut long lists into shorter rows with Slide first."
            raise RowError(large[0], f"{self.step}: in `{self}`: one row would take {sizes}", mend)
        return needs

    def _blame(self, query: Query, table: pa.Table, peak: np.ndarray | None, error: QueryError) -> TensorError:
        """Find the first row that fails by halving, since DuckDB does not say."""

        def failure(start: int, end: int) -> QueryError | None:
            try:
                query.run(table.slice(start, end - start), None if peak is None else peak[start:end])
            except QueryError as found:
                return found
            return None

        if of_no_row := failure(0, 0):
            return self._refusal(str(of_no_row))
        good, bad = 0, table.num_rows
        while bad - good > 1:
            middle = (good + bad) // 2
            good, bad = (good, middle) if failure(good, middle) else (middle, bad)
        if (why := failure(good, good + 1)) is None:
            return self._refusal(str(error))
        mend = MEND if MISORDERED in str(why) else "Use TRY_CAST or CASE for such values, or Filter them out first."
        return RowError(good, f"{self.step}: in `{self}`: {why}", mend)

    def _refusal(self, why: str) -> TensorError:
        return TensorError(f"{self.step}: in `{self}`: {why}{'' if why.endswith(('.', '?')) else '.'}")


class Condition(Expression):
    """An expression that is true or false of each row. A null counts as false, as in SQL."""

    def holds(self, table: pa.Table) -> NDArray[np.bool_]:
        values = self.evaluate(table)
        if pa.types.is_null(values.type):
            return np.zeros(len(values), bool)
        if not pa.types.is_boolean(values.type):
            raise self._refusal(f"this gives {values.type}, not true or false. Compare it with something")
        return np.asarray(combined(values).fill_null(False).to_numpy(zero_copy_only=False))


def evaluate_together(expressions: Mapping[str, Expression], table: pa.Table) -> dict[str, pa.ChunkedArray]:
    """Return the values of those expressions that one query can give. The others are left to `evaluate`.

    So are all if one fails, since each then finds its own row to blame.
    """
    if len(expressions) < 2 or not table.num_rows or marks.has_row_mask(table.schema):
        return {}
    queries, columns = dict[str, Query](), dict[str, pa.ChunkedArray]()
    for name, expression in expressions.items():
        given = expression._given(table)
        if not expression._syntax.is_bare_column and (query := expression._query(given.schema)).is_small:
            queries[name] = query
            columns |= {column: given[column] for column in expression.columns_in(table.schema.names)}
    if not columns or len({name.lower() for name in columns}) < len(columns):
        return {}
    try:
        return dict(zip(queries, run_together(list(queries.values()), pa.table(columns)), strict=True))
    except QueryError:
        return {}


def _no_column(name: str, present: Sequence[str]) -> str:
    dotted = next((column for column in present if column.startswith(f"{name}.")), None)
    advice = f'Write "{dotted}" in double quotes.' if dotted else suggest(name, present)
    return f"there is no column {name!r}. {advice} Text goes in 'single quotes'"


def _readable(field: pa.Field, column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
    """Return a column in types that DuckDB reads, and reads rightly."""
    if is_bfloat16(field):
        return widen_bfloat16(combined(column))
    return conform(pa.table({"": column}), pa.schema({"": _readable_type(field.type)})).column(0)


def _readable_type(type: pa.DataType) -> pa.DataType:
    if isinstance(type, pa.FixedShapeTensorType):
        return _readable_type(type.storage_type)
    if is_sequence(type):
        items = _readable_type(type.value_type)
        return type if items == type.value_type else pa.large_list(items)
    if pa.types.is_map(type):
        return pa.map_(_readable_type(type.key_type), _readable_type(type.item_type))
    if pa.types.is_struct(type):
        return pa.struct(field.with_type(_readable_type(field.type)) for field in type)
    return pa.float32() if pa.types.is_float16(type) else type
