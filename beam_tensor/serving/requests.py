"""Reading a request as the job read its input."""

import json
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from beam_tensor.arrow.conform import plain_table
from beam_tensor.arrow.records import UnfitRow, fields_of, from_records
from beam_tensor.errors import RowError, TensorError
from beam_tensor.serving.times import is_like_iso, read_times
from beam_tensor.storage.inputs.options import ReadOptions
from beam_tensor.storage.inputs.times import TEXTS, holds_times, with_text_for_times

Columns = Mapping[str, Any]

_FAILURES = (ValueError, TypeError, OverflowError, pa.ArrowException)
_FORMS = "A request is a table, a dict of columns or a list of dicts"


def columns_of(request: Any) -> Columns:
    """A key that only some rows have is null in the others."""
    if isinstance(request, list | tuple):
        rows = [row if isinstance(row, dict) else fields_of(row) for row in request]
        if None in rows:
            raise TensorError(f"{_FORMS}, and row {rows.index(None)} of this list is not a dict.")
        return {name: [row.get(name) for row in rows if row is not None] for name in _names_in(rows)}
    if isinstance(request, Mapping):
        for name, values in request.items():
            is_array = isinstance(values, pa.Array | pa.ChunkedArray | list | tuple) or np.ndim(values)
            if not is_array:
                raise TensorError(f"{_FORMS}, and {name!r} is not a column of values. Put a lone row in a list.")
        if len(lengths := {len(values) for values in request.values()}) > 1:
            raise TensorError(f"The request's columns have unequal lengths: {sorted(lengths)}. Put rows in a list.")
        return request
    if not hasattr(request, "__arrow_c_stream__"):
        raise TensorError(f"{_FORMS}, not {type(request).__name__}.")
    try:
        table = plain_table(pa.table(request))
    except _FAILURES as error:
        raise TensorError(f"The request cannot be read as a table: {error}") from None
    return dict(zip(table.schema.names, table.columns, strict=True))


def _names_in(rows: Sequence[Any]) -> dict[str, None]:
    return dict.fromkeys(name for row in rows for name in row)


@dataclass(frozen=True)
class RequestReader:
    # That of the job's input. Without it, the types are those of the request's own values.
    schema: pa.Schema | None
    options: ReadOptions
    # The columns in which text is JSON, so that a request may give the objects themselves.
    json_columns: Set[str]

    def names_in(self, columns: Columns) -> tuple[str, ...]:
        """Return the columns to read, in the input's order. The job's reader would have left out any others."""
        known = self.schema.names if self.schema is not None else self.options.columns or columns
        return tuple(name for name in known if name in columns)

    def read(self, columns: Columns, schema: pa.Schema) -> pa.Table:
        return pa.Table.from_arrays([self._column(columns[field.name], field) for field in schema], schema=schema)

    def infer(self, columns: Columns, names: Sequence[str]) -> pa.Schema:
        def type_of(name: str) -> pa.DataType:
            values = columns[name]
            if isinstance(values, pa.ChunkedArray | pa.Array):
                return values.type
            try:
                return pa.string() if name in self.json_columns else pa.array(_as_lists(values)).type
            except _FAILURES as error:
                raise TensorError(f"The values of {name!r} in the request are not of one type: {error}") from None

        return pa.schema({name: self.options.declared_type(name) or type_of(name) for name in names})

    def _column(self, values: Any, field: pa.Field) -> pa.Array | pa.ChunkedArray:
        name, type = field.name, field.type
        is_arrow = isinstance(values, pa.Array | pa.ChunkedArray)
        if is_arrow and values.type == type:
            return values
        try:
            if name in self.json_columns and type in TEXTS:
                return pa.array(map(_as_json, values.to_pylist() if is_arrow else values), type)
            # A cast would leave out the fields that it does not know, and turn a time into a number of any unit.
            if is_arrow and "struct<" not in str(type) and (holds_times(type) or not holds_times(values.type)):
                return read_times(name, values, type, self.options.time_patterns(name))
            values = values.to_pylist() if is_arrow else values
            if holds_times(type):
                return self._times(values, name, type)
            if (plain := _plain_array(values, type)) is not None:
                return plain
            return _converted(values, field.with_nullable(True))
        except RowError as error:
            raise TensorError(f"{error.problem} (row {error.row} of the request). Mend the value.") from None
        except _FAILURES as error:
            raise TensorError(
                f"Column {name!r} is {type}, and a value of the request does not fit: {_cause(error)}."
            ) from None

    def _times(self, values: Any, name: str, type: pa.DataType) -> pa.ChunkedArray:
        patterns = self.options.time_patterns(name)
        try:
            given = _converted(values, pa.field(name, type)) if "struct<" in str(type) else pa.array(values)
        except _FAILURES:
            if is_like_iso(patterns):
                raise
            # As text, times of any kind and unit can share a column.
            given = _converted(values, pa.field(name, with_text_for_times(type)))
        return read_times(name, given, type, patterns)


def _converted(values: Any, field: pa.Field) -> pa.ChunkedArray:
    return from_records([{field.name: value} for value in values], pa.schema([field])).column(0)


def _cause(error: BaseException) -> str:
    """Leave out the mends of FromRows, whose arguments a transform does not have."""
    cause = error.__cause__ or error
    return (
        cause.problem.replace("`schema`", "the job's input") if isinstance(cause, UnfitRow) else str(cause).rstrip(".")
    )


def _plain_array(values: Any, type: pa.DataType) -> pa.Array | None:
    """Take the short way for values that are plainly of the column's kind."""
    kinds = set(map(_type_of, values)) - {_type_of(None)}
    if kinds <= {int} and pa.types.is_integer(type):
        return pa.array(values, type)
    if (kinds <= {str} and type in TEXTS) or (kinds <= {float} and type == pa.float64()):
        return pa.array(values, type)
    return None


_type_of = type


def _as_json(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _as_lists(values: Any) -> list[Any]:
    """Arrow infers no type for an array of several dimensions."""
    return [list(value) if np.ndim(value) > 1 and isinstance(value, np.ndarray) else value for value in values]
