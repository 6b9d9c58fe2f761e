"""Casts to a type that the user declared. They parse text, and change no value but by rounding a float."""

from bisect import bisect_left

import pyarrow as pa
import pyarrow.compute as pc

from beam_tensor.arrow.conform import Cast, conform_array
from beam_tensor.arrow.schemas import is_sequence
from beam_tensor.arrow.type_names import type_name
from beam_tensor.errors import RowError

_FAILURES = (pa.ArrowInvalid, pa.ArrowNotImplementedError)
_SHOWN_CHARACTERS = 60
_CALENDAR_DIGITS = r"^(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(([01]\d|2[0-3])([0-5]\d){1,2})?$"


def can_cast(source: pa.DataType, target: pa.DataType) -> bool:
    """Tell whether some values of one plain type convert to another."""
    source, target = (getattr(type, "storage_type", type) for type in (source, target))
    if source == target or pa.types.is_null(source):
        return True
    if is_sequence(source) and is_sequence(target):
        return can_cast(source.value_type, target.value_type)
    if pa.types.is_map(source) and pa.types.is_map(target):
        return can_cast(source.key_type, target.key_type) and can_cast(source.item_type, target.item_type)
    if pa.types.is_struct(source) and pa.types.is_struct(target):
        return all(can_cast(f.type, target.field(f.name).type) for f in source if f.name in target.names)
    if pa.types.is_nested(source) or pa.types.is_nested(target):
        return False
    try:
        conform_array(pa.nulls(1, source), target, cast_values)
    except _FAILURES:
        return False
    return True


def cast_column(
    name: str, column: pa.Array | pa.ChunkedArray, type: pa.DataType, convert: Cast | None = None
) -> pa.ChunkedArray:
    """Return a column as `type`, or raise a `RowError` for the first value that does not fit.

    `convert` takes the place of `cast_values`.
    """
    convert = convert or cast_values
    column = column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])

    def cast(rows: int) -> pa.ChunkedArray | None:
        try:
            return pa.chunked_array([conform_array(part, type, convert) for part in column[:rows].chunks], type)
        except _FAILURES:
            return None

    if (result := cast(len(column))) is not None:
        return result
    row = bisect_left(range(1, len(column)), True, key=lambda rows: cast(rows) is None)
    value = column[row].as_py()
    shown = repr(value) if isinstance(value, str) else str(value)
    mend = "Mend the value, or declare another type in `types`."
    if pa.types.is_timestamp(type) or pa.types.is_date(type):
        mend += (
            " Times have a zone only if their type has: timestamp[s, UTC]. If they are not ISO 8601, set `time_format`"
            " to their pattern, such as '%d/%m/%Y %H:%M' or '%Y%m%d', or '%s' for counts since 1970."
        )
    elif isinstance(value, str):
        mend += " In CSV, `null_values` in `csv` lists the spellings of null."
    raise RowError(row, f"Column {name!r} holds {shown[:_SHOWN_CHARACTERS]}, which is not {type_name(type)}", mend)


def cast_values(array: pa.Array, type: pa.DataType) -> pa.Array:
    """Convert values that are not nested. Raises `ArrowInvalid` if one would change."""
    is_text = array.type in (pa.string(), pa.large_string())
    if pa.types.is_floating(type) and (is_text or pa.types.is_floating(array.type)):
        wide = array.cast(pa.float64())
        narrow = wide.cast(type)
        given = array.filter(pc.is_inf(narrow.cast(pa.float64())))
        if (pc.match_substring_regex(given, r"\d") if is_text else pc.is_finite(given.cast(pa.float64()))).true_count:
            raise pa.ArrowInvalid("a float overflows")
        return narrow
    if is_text:
        return _parse(array, type)
    if pa.types.is_integer(array.type) and (pa.types.is_timestamp(type) or pa.types.is_date(type)):
        _refuse_calendar_digits(array)
        array = array.cast(pa.int64()) if pa.types.is_timestamp(type) else array
    result = array.cast(type)
    # Arrow's own checks let these through: 2 as true, noon as its date, a float as a shorter decimal.
    loses = pa.types.is_boolean(type) or pa.types.is_date(type) or pa.types.is_time(type) or pa.types.is_decimal(type)
    if loses and not result.cast(array.type).equals(array):
        raise pa.ArrowInvalid("a value changes")
    return result


def _refuse_calendar_digits(counts: pa.Array) -> None:
    """20240101 is more likely a day of 2024 than a second of 1970."""
    least, most = (extreme or 0 for extreme in pc.min_max(counts).as_py().values())
    may_be = any(least < 2100 * 10**digits and most >= 1900 * 10**digits for digits in (4, 8, 10))
    if may_be and pc.match_substring_regex(counts.cast(pa.string()), _CALENDAR_DIGITS).true_count:
        raise pa.ArrowInvalid("a count spells a date")


def _parse(texts: pa.Array, type: pa.DataType) -> pa.Array:
    if pa.types.is_timestamp(type) or pa.types.is_duration(type):
        is_count = pc.ascii_is_decimal(pc.ascii_ltrim(texts, "-"))
        if pa.types.is_duration(type) or pc.all(is_count).as_py():
            return cast_values(texts.cast(pa.int64()), type)
        if pc.any(is_count).as_py():
            counts, others = pc.if_else(is_count, texts, None), pc.if_else(is_count, None, texts)
            return pc.coalesce(_parse(counts, type), _parse(others, type))
        if getattr(type, "tz", None) and pc.ends_with(texts, " UTC").true_count:  # as BigQuery exports them
            texts = pc.replace_substring(texts, " UTC", "Z")
    if pa.types.is_integer(type) and pc.any(pc.match_substring(texts, ".")).as_py():
        # pandas writes 7.0 for the integers of a column that has nulls.
        texts = pc.replace_substring_regex(texts, r"\.0+$", "")
    return texts.cast(type)
