"""Reading the times of events, and the times at which splits begin, so that the two can be compared."""

import math
from contextlib import suppress
from datetime import UTC, date, datetime, time
from numbers import Integral, Real
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_tensor.arrow.casts import cast_column
from beam_tensor.arrow.ragged import combined
from beam_tensor.errors import RowError, TensorError
from beam_tensor.steps.event_order import require_order
from beam_tensor.steps.number import sortable

Start = datetime | int | float

_ENDS_IN_ZONE = r"[T ].*(Z|[-+]\d\d(:?\d\d)?)$"
_NAMES_OF_UTC = ("UTC", "Etc/UTC", "Z", "+00:00")
_GIVE_TYPE = "Give the column its type with the reader's `types`, and `time_format` for times that are not ISO."


def read_start(name: str, value: Any) -> Start:
    """
    >>> read_start("test", "2024-05-01")
    datetime.datetime(2024, 5, 1, 0, 0)
    """
    if isinstance(value, date):
        return value if isinstance(value, datetime) else datetime.combine(value, time())
    if isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value):
        return int(value) if isinstance(value, Integral) else float(value)
    with suppress(TypeError, ValueError):
        return datetime.fromisoformat(value)
    raise TensorError(f"Split: {name!r} must start at a number, or an ISO time such as '2024-05-01', not {value!r}.")


def in_utc(start: Start) -> Start:
    """Return a time with a zone as the same instant in UTC, without one."""
    return start.astimezone(UTC).replace(tzinfo=None) if isinstance(start, datetime) and start.tzinfo else start


def times_of(table: pa.Table, name: str) -> pa.Array:
    """Return a column in a type whose order is that of time. ISO text is parsed, as UTC unless it names a zone."""
    require_order("Split", table, [name], np.True_)
    times = sortable(table, name)
    if times.type not in (pa.string(), pa.large_string()):
        return times
    try:
        return combined(cast_column(name, times, pa.timestamp("ns", "UTC"), _parse))
    except RowError as error:
        fault = f"Split: column {name!r} is text, and {times[error.row].as_py()[:60]!r} is not an ISO time"
        raise RowError(error.row, fault, _GIVE_TYPE) from None


def is_from(name: str, times: pa.Array, start: Start) -> pa.BooleanArray:
    """Tell which times are at or after `start`."""
    type = times.type
    if pa.types.is_null(type):
        return times.cast(pa.bool_())
    if not isinstance(start, datetime):
        if not (pa.types.is_integer(type) or pa.types.is_floating(type) or pa.types.is_decimal(type)):
            raise TensorError(f"Split: column {name!r} holds no numbers. Give `at` times, such as '2024-05-01'.")
        return pc.greater_equal(times, math.ceil(start) if pa.types.is_integer(type) else start)
    if pa.types.is_date(type):
        times = times.cast(pa.timestamp("ms"))
    elif not pa.types.is_timestamp(type):
        raise TensorError(
            f"Split: column {name!r} is {type}, so it cannot be compared with {start}. Give `at` numbers in the "
            f"column's unit, or read it as times with the reader's `types`, such as {{{name}: 'timestamp[s]'}}."
        )
    zone = times.type.tz
    if start.tzinfo and not zone:
        raise TensorError(f"Split: the times in column {name!r} have no zone. Take the zone out of `at`.")
    if zone and zone not in _NAMES_OF_UTC and not start.tzinfo:
        raise TensorError(
            f"Split: column {name!r} is in the zone {zone}, so {start} could be that zone's time or UTC. "
            f"Give the times in `at` an offset, as in '{start.isoformat()}+00:00'."
        )
    return pc.greater_equal(times, pa.scalar(in_utc(start), pa.timestamp("us", zone)))


def _parse(texts: pa.Array, type: pa.DataType) -> pa.Array:
    texts = pc.replace_substring(texts, " UTC", "Z")  # as BigQuery exports them
    has_zone = pc.match_substring_regex(texts, _ENDS_IN_ZONE)
    plain = pc.if_else(has_zone, None, texts).cast(pa.timestamp(type.unit))
    return pc.coalesce(pc.if_else(has_zone, texts, None).cast(type), plain.cast(type))
