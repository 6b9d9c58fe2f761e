"""Rows as Python objects, for the edges of a pipeline."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, repeat
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_tensor.arrow.bfloat16 import is_bfloat16
from beam_tensor.arrow.casts import cast_values
from beam_tensor.arrow.layouts import with_type
from beam_tensor.arrow.ragged import as_ragged, combined, null_mask, offsets_of
from beam_tensor.arrow.schemas import is_sequence
from beam_tensor.errors import TensorError, suggest

_ROWS_AT_ONCE = 256
_FIXED = frozenset([int, float, bool, NoneType])
_TEXTS = (pa.string(), pa.large_string())


def fields_of(row: Any) -> Mapping[str, Any] | None:
    """Return the fields of a dict, a `beam.Row`, a named tuple or a dataclass."""
    if isinstance(row, Mapping):
        return row
    if hasattr(row, "_asdict"):
        return dict(row._asdict())
    if dataclasses.is_dataclass(row):
        return {field.name: getattr(row, field.name) for field in dataclasses.fields(row)}
    return None


def rough_bytes(value: Any) -> int:
    """Guess a value's size in Arrow without visiting its items: a list is judged by its first."""
    if (kind := type(value)) is dict:  # the common kinds come first, since this runs for each row
        size = 1
        for field in value.values():
            size += 8 if type(field) in _FIXED else rough_bytes(field)
        return size
    if kind is list:
        return 4 + len(value) * (8 if not value or type(value[0]) in _FIXED else rough_bytes(value[0]))
    if isinstance(value, str | bytes):
        return 4 + len(value)
    if isinstance(value, np.ndarray):
        return int(value.nbytes)
    if (fields := fields_of(value)) is not None:
        return rough_bytes(dict(fields))
    return rough_bytes(list(value)) if isinstance(value, list | tuple) else 8


class UnfitRow(TensorError):
    """A row that a schema cannot hold."""

    def __init__(self, problem: str, mend: str) -> None:
        super().__init__(problem, mend)
        self.problem, self.mend = problem, mend

    def __str__(self) -> str:
        return f"FromRows: {self.problem}. {self.mend}"


def from_records(rows: Sequence[Any], schema: pa.Schema, *, ignores_extra: bool = False) -> pa.Table:
    """Return rows as a table, with values cast as `types` casts them. A missing field is null."""
    records = _records(rows, schema.names, ignores_extra)
    columns = [
        _column([record.get(name) for record in records], schema.field(name), ignores_extra) for name in schema.names
    ]
    return pa.Table.from_arrays(columns, schema=schema)


def to_records(table: pa.Table) -> Iterator[dict[str, Any]]:
    """Yield each row as a dict, with bfloat16 as floats rather than as its bits."""
    for index, field in enumerate(table.schema):
        if is_bfloat16(field):
            table = table.set_column(index, field.name, widen_bfloat16(combined(table.column(index))))
    names = table.schema.names
    for batch in table.to_batches(_ROWS_AT_ONCE):
        rows = zip(*map(_values, batch.columns), strict=True) if names else repeat((), batch.num_rows)
        yield from map(dict, map(zip, repeat(names), rows))


def _values(array: pa.Array) -> list[Any]:
    """NumPy makes Python's numbers and lists much faster, so it is given the tensors that have no nulls."""
    cells, shape = array, [len(array)]
    while pa.types.is_fixed_size_list(cells.type) and not cells.null_count:
        shape.append(cells.type.list_size)
        cells = cells.flatten()
    is_numbers = (pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)) and not cells.null_count
    values: list[Any] = (
        cells.to_numpy().reshape(shape).tolist() if is_numbers else array.to_pylist(maps_as_pydicts="strict")
    )
    return values


def _records(rows: Sequence[Any], names: list[str], ignores_extra: bool) -> Sequence[Mapping[str, Any]]:
    records = rows if set(map(type, rows)) <= {dict} else list(map(_record, rows))
    if not ignores_extra and (unknown := sorted(map(str, set().union(*records) - {*names}))):
        raise unknown_field(unknown[0], names)
    return records


def unknown_field(name: str, names: list[str]) -> UnfitRow:
    mend = f"{suggest(name, names)} To leave such fields out, set `extra` to ignore."
    return UnfitRow(f"a row has the field {name!r}, which `schema` lacks", mend)


def _record(row: Any) -> Mapping[str, Any]:
    if (fields := fields_of(row)) is None:
        kinds = "a dict, a beam.Row, a named tuple or a dataclass"
        raise UnfitRow(f"a row must be {kinds}, not {type(row).__name__}", "Make it one in an earlier step.")
    return fields


def _column(values: list[Any], field: pa.Field, ignores_extra: bool) -> pa.Array:
    try:
        array = _array(values, field.type, ignores_extra)
    except (ValueError, TypeError, OverflowError, pa.ArrowException) as error:
        why, mend = (
            (error.problem, error.mend) if isinstance(error, UnfitRow) else (error, "Mend the row, or `schema`.")
        )
        problem = f"column {field.name!r} is {field.type}, and a row's value does not fit: {str(why).rstrip('.')}"
        raise UnfitRow(problem, mend) from error
    if array.null_count and not field.nullable:
        raise UnfitRow(f"a row has no value for {field.name!r}", "Give it one, or make the field nullable.")
    return array


def _array(values: Sequence[Any], type: pa.DataType, ignores_extra: bool) -> pa.Array:
    """Convert level by level, since `pa.array` takes no rows or matrices, and cuts 1.5 to 1 for an integer type."""
    if is_sequence(type):
        return _lists(values, type, ignores_extra)
    if pa.types.is_struct(type):
        records = _records([{} if value is None else value for value in values], type.names, ignores_extra)
        children = [_array([record.get(f.name) for record in records], f.type, ignores_extra) for f in type]
        return pa.StructArray.from_arrays(children, fields=list(type), mask=_missing(values))
    if pa.types.is_map(type):
        pairs = [None if v is None else [{"key": k, "value": item} for k, item in dict(v).items()] for v in values]
        entries = pa.struct([type.key_field.with_name("key"), type.item_field.with_name("value")])
        return with_type(_lists(pairs, pa.list_(entries), ignores_extra), type)
    if isinstance(values, np.ndarray) and values.dtype.kind in "iufb":
        return _cast(pa.array(values), type)
    return _scalars(values, type)


def _scalars(values: Sequence[Any], wanted: pa.DataType) -> pa.Array:
    """Each Python type is converted by itself, so that no value's fate depends on the rows beside it."""
    kinds = set(map(type, values)) - {NoneType}
    if len(kinds) > 1:
        rows = [[row for row, value in enumerate(values) if type(value) is kind] for kind in (*kinds, NoneType)]
        parts = [_scalars([values[row] for row in some], wanted) for some in rows]
        return pa.concat_arrays(parts).take(np.argsort(list(chain.from_iterable(rows))))
    kind = kinds.pop() if kinds else NoneType
    if hasattr(kind, "to_utc_datetime"):  # Beam's own Timestamp is no datetime
        values = [None if value is None else value.to_utc_datetime(has_tz=True) for value in values]
    is_exact = (kind is int and pa.types.is_integer(wanted)) or (kind is str and wanted in _TEXTS)
    # Arrow would take the nanoseconds off a pandas time if it were not told the type.
    has_nanoseconds = hasattr(kind, "to_datetime64") and pa.types.is_timestamp(wanted) and wanted.unit == "ns"
    if is_exact or has_nanoseconds or kind is NoneType or isinstance(wanted, pa.BaseExtensionType):
        return pa.array(values, wanted)
    return _cast(pa.array(values), wanted)


def _cast(array: pa.Array, type: pa.DataType) -> pa.Array:
    if pa.types.is_temporal(array.type) and (pa.types.is_integer(type) or pa.types.is_floating(type)):
        # Arrow would choose the unit by itself.
        raise UnfitRow("a time was given where a number belongs", "Give the number, in the column's own unit.")
    return array if array.type == type else cast_values(array, type)


def _lists(values: Sequence[Any], wanted: pa.DataType, ignores_extra: bool) -> pa.Array:
    present = values
    if not (are_lists := set(map(type, values)) <= {list, tuple}):
        present = [v.tolist() if isinstance(v, np.ma.MaskedArray) else v for v in values if v is not None]
        if wrong := [value for value in present if isinstance(value, str | bytes | Mapping) or np.isscalar(value)]:
            raise TypeError(f"{wrong[0]!r:.40} is not a list")
    if len(present) and all(isinstance(value, np.ndarray) and value.dtype == present[0].dtype for value in present):
        items: Any = np.concatenate(present)
    else:
        items = list(chain.from_iterable(present))
    lengths = map(len, values) if are_lists else (0 if value is None else len(value) for value in values)
    offsets, children = offsets_of(np.fromiter(lengths, np.int64)), _array(items, wanted.value_type, ignores_extra)
    if children.null_count and not wanted.value_field.nullable:
        raise ValueError("an item is null")
    missing = None if are_lists else _missing(values)
    return pa.LargeListArray.from_arrays(offsets, children, pa.large_list(wanted.value_field), mask=missing).cast(
        wanted
    )


def _missing(values: Sequence[Any]) -> pa.Array | None:
    missing = [value is None for value in values]
    return pa.array(missing) if any(missing) else None


def widen_bfloat16(array: pa.Array) -> pa.Array:
    if not is_sequence(array.type):
        return pc.shift_left(array.cast(pa.uint32()), pa.scalar(16, pa.uint32())).view(pa.float32())
    items, lengths = as_ragged(array)
    return pa.LargeListArray.from_arrays(offsets_of(lengths), widen_bfloat16(items), mask=null_mask(array))
