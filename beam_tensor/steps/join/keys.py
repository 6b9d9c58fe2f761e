"""Comparing the keys of two tables, whose types may differ in width or unit but not in meaning."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_tensor.arrow.ragged import combined
from beam_tensor.arrow.schemas import unify
from beam_tensor.chunks.accounting import Mask
from beam_tensor.errors import TensorError
from beam_tensor.kernels.hashing import Words
from beam_tensor.steps.join.options import OTHER_KEYS, JoinOptions
from beam_tensor.steps.number import sortable
from beam_tensor.steps.ordering import ordered_words

_TEXTS = ((pa.string(), pa.large_string()), (pa.binary(), pa.large_binary()))
# Holds both int64 and uint64.
_ANY_INTEGER = pa.decimal128(20, 0)
_ONE_TYPE = "Give it one type in both, with the readers' `types` or with Compute."


class Keys(NamedTuple):
    """The keys of some rows, in the types that both sides are compared in."""

    on: list[pa.Array]
    times: pa.Array | None
    # False where a key or the time is null or NaN. Such a row matches nothing.
    is_whole: Mask

    def time_words(self) -> Words:
        """Return integers that sort as the times do."""
        return np.zeros(len(self.is_whole), np.uint64) if self.times is None else ordered_words(self.times)

    def describe(self, row: int, options: JoinOptions) -> str:
        columns = [*self.on, *([] if self.times is None else [self.times])]
        values = (column[row].as_py() for column in columns)
        shown = (repr(value)[:80] if isinstance(value, str | bytes) else str(value) for value in values)
        return " and ".join(f"{name} {value}" for name, value in zip(options.keys, shown, strict=True))


def other_keys(table: pa.Table) -> pa.Table:
    return pa.Table.from_struct_array(combined(table.column(OTHER_KEYS)))


def read_keys(table: pa.Table, types: Sequence[pa.DataType], options: JoinOptions) -> Keys:
    columns, is_whole = [], np.ones(table.num_rows, bool)
    for name, type in zip(options.keys, types, strict=True):
        column = _as_type(name, sortable(table, name), type)
        if column.null_count or pa.types.is_floating(type):
            is_whole &= ~np.asarray(pc.is_null(column, nan_is_null=True), bool)
        columns.append(pc.add(column, 0.0) if pa.types.is_floating(type) else column)  # -0.0 becomes 0.0
    return Keys(columns[: len(options.on)], columns[-1] if options.asof else None, is_whole)


def common_types(rows: pa.Table, other: pa.Table, options: JoinOptions) -> tuple[pa.DataType, ...]:
    """Return the type in which each key is compared, or refuse keys that cannot be."""
    types = [_common(name, sortable(rows[:0], name).type, sortable(other[:0], name).type) for name in options.keys]
    if options.asof:
        _check_times(pa.field(options.asof, types[-1]), options)
    return tuple(types)


def _common(name: str, ours: pa.DataType, theirs: pa.DataType) -> pa.DataType:
    both = [type for type in (ours, theirs) if not pa.types.is_null(type)] or [pa.null()]
    clash = TensorError(f"Join: the key {name!r} is {ours} in the rows but {theirs} in `other`. {_ONE_TYPE}")
    if nested := next(filter(pa.types.is_nested, both), None):
        raise TensorError(
            f"Join: the key {name!r} is {nested}, not one value in each row. Put Join before Group, "
            "or pick one item or field of it with Compute."
        )
    if all(map(pa.types.is_integer, both)):
        if pa.uint64() not in both:
            return pa.int64()
        return pa.uint64() if all(map(pa.types.is_unsigned_integer, both)) else _ANY_INTEGER
    if all(pa.types.is_integer(type) or pa.types.is_floating(type) for type in both):
        if len({type for type in both if pa.types.is_floating(type)}) > 1:  # 0.1 differs between their widths
            raise clash
        return pa.float64()
    if all(type in _TEXTS[0] for type in both) or all(type in _TEXTS[1] for type in both):
        return both[0]
    # A date is its midnight, which is no one instant beside times that have a zone.
    both = [pa.timestamp("s") if pa.types.is_date(type) and ours != theirs else type for type in both]
    try:
        return unify(("", pa.schema({name: type})) for type in both).field(0).type
    except TensorError:
        raise clash from None


def _as_type(name: str, column: pa.Array, type: pa.DataType) -> pa.Array:
    try:
        return column if column.type == type else column.cast(type)
    except pa.ArrowException as error:
        raise TensorError(f"Join: the key {name!r} cannot be compared as {type}: {error}. {_ONE_TYPE}") from None


def _check_times(field: pa.Field, options: JoinOptions) -> None:
    type = field.type
    is_time = pa.types.is_temporal(type) and not pa.types.is_interval(type)
    if not (is_time or pa.types.is_integer(type) or pa.types.is_floating(type) or pa.types.is_null(type)):
        raise TensorError(
            f"Join: `asof` needs times, integers or floats, but {field.name!r} would be compared as {type}. {_ONE_TYPE}"
        )
    if options.tolerance is not None and not pa.types.is_null(type) and options.tolerance.is_duration != is_time:
        mend = "Give `tolerance` a unit, as in '7d'." if is_time else "Give `tolerance` as a number in that unit."
        raise TensorError(f"Join: column {field.name!r} is {type}. {mend}")
