"""Times in a request. A live clock is finer than most logs, and often names its zone where they do not."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from beam_tensor.arrow.casts import cast_column, cast_values
from beam_tensor.errors import RowError
from beam_tensor.storage.inputs.times import TEXTS, cast_times, holds_times

_UNITS = {"s": "second", "ms": "millisecond", "us": "microsecond", "ns": "nanosecond"}


def read_times(
    name: str, column: pa.Array | pa.ChunkedArray, type: pa.DataType, patterns: Sequence[str]
) -> pa.ChunkedArray:
    """Like `cast_times`, but a time is floored to the type's unit, and put in UTC if only the type has no zone."""
    with suppress(RowError):
        return cast_times(name, column, type, patterns)
    return cast_column(name, column, type, partial(_convert, patterns))


def is_like_iso(patterns: Sequence[str]) -> bool:
    """Tell whether ISO 8601 could be taken for these patterns, with its day and month swapped."""
    return any(pattern.startswith("%Y-%d") for pattern in patterns)


def _convert(patterns: Sequence[str], values: pa.Array, type: pa.DataType) -> pa.Array:
    if not holds_times(type):
        return cast_values(values, type)
    with suppress(RowError):
        return cast_times("", values, type, patterns).combine_chunks()
    for times in _exact_times(values, getattr(type, "tz", None), patterns):
        unit = _UNITS[type.unit] if pa.types.is_timestamp(type) else "day"
        return pc.floor_temporal(times.cast(pa.timestamp(times.type.unit)), unit=unit).cast(type)
    if len(values) < 2:
        raise pa.ArrowInvalid("a value is no time")
    # Each may be spelt in its own way.
    return pa.concat_arrays([_convert(patterns, values[row : row + 1], type) for row in range(len(values))])


def _exact_times(values: pa.Array, zone: str | None, patterns: Sequence[str]) -> Iterator[pa.Array]:
    if pa.types.is_timestamp(values.type):
        yield values
    # Digits alone may be a count, which means something only in the column's own unit.
    elif values.type in TEXTS and not pc.match_substring_regex(values, r"^-*\d+$").true_count:
        for spelling in [patterns] if not patterns or is_like_iso(patterns) else [patterns, ()]:
            for unit in ("us", "ns"):
                for tz in [zone] if zone else [None, "UTC"]:
                    with suppress(RowError):
                        yield cast_times("", values, pa.timestamp(unit, tz), spelling).combine_chunks()
