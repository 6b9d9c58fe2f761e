"""Times that are stored as text: reading them by `strptime` patterns, and finding the patterns of a CSV column.

DuckDB parses them, since Arrow's `strptime` takes 30 February for a day in March and has no fractions of a second.
The spellings are listed here because DuckDB's `sniff_csv` finds neither `9/30/2024 8:00` nor the names of months, and
takes `01/02/2024` for 1 February without saying that it guessed.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import pyarrow as pa
import pyarrow.compute as pc

from beam_tensor.arrow.casts import cast_column, cast_values
from beam_tensor.errors import RowError, TensorError
from beam_tensor.steps.expressions.database import QueryError, connection

# The pattern of a count of the type's unit since 1970.
COUNT = "%s"
TEXTS = (pa.string(), pa.large_string())

_CLOCKS = (" %H:%M:%S", " %H:%M", "", " %I:%M:%S %p", " %I:%M %p", " %H:%M:%S.%f")
_CLOCK = r"( \d\d?:\d\d(:\d\d(\.\d{1,6})?)?( [AaPp][Mm])?)?$"
_SHAPES = {"%d": r"\d\d?", "%m": r"\d\d?", "%Y": r"\d{4}", "%b": "[A-Za-z]{3}", "%B": "[A-Za-z]{3,9}"}
_FIRST_CELLS = 256
_DIRECTIVE = re.compile("%-?(.)")


@dataclass(frozen=True)
class Spelling:
    """A way to write a day, which the time of day may follow."""

    day: str

    @cached_property
    def shape(self) -> re.Pattern[str]:
        return re.compile("^" + re.sub("%.", lambda found: _SHAPES[found[0]], self.day.replace(".", "[.]")) + _CLOCK)

    @property
    def patterns(self) -> tuple[str, ...]:
        days = dict.fromkeys([self.day.replace("%B", "%b"), self.day])
        return tuple(day + clock for clock in _CLOCKS for day in days)

    def fits(self, cells: pa.Array) -> bool:
        """Tell whether all of some cells, of which none is null, are such times."""
        # A pattern that fails is slow, so the first cells are tried alone.
        return all(
            not parse_times(some, self.patterns).null_count
            and pc.match_substring_regex(some, self.shape.pattern).false_count == 0
            for some in (cells[:_FIRST_CELLS], cells[_FIRST_CELLS:])
            if len(some)
        )


SPELLINGS = (
    *(Spelling(mark.join(order)) for mark in "/.-" for order in (("%m", "%d", "%Y"), ("%d", "%m", "%Y"))),
    *map(Spelling, ("%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d", "%d %B %Y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y")),
)


def check_pattern(pattern: object) -> str:
    if not isinstance(pattern, str) or "%" not in pattern:
        raise TensorError(f"ReadSequences: time_format must be a pattern such as '%d/%m/%Y %H:%M', not {pattern!r}.")
    if pattern != COUNT:
        try:
            parse_times(pa.array(["1"]), [pattern])
        except QueryError as error:
            raise TensorError(f"ReadSequences: time_format {pattern!r} is no `strptime` pattern: {error}.") from None
    return pattern


def type_of(pattern: str) -> pa.DataType:
    """Return the type that holds what a pattern can spell.

    >>> [str(type_of(pattern)) for pattern in ("%d/%m/%Y", "%d/%m/%Y %H:%M", "%Y%m%d %H%M%S.%f%z")]
    ['date32[day]', 'timestamp[s]', 'timestamp[us, tz=UTC]']
    """
    used = set(_DIRECTIVE.findall(pattern))
    if not used & set("HIMSTXcfgnszZ"):
        return pa.date32()
    return pa.timestamp("us" if used & set("fgn") else "s", "UTC" if used & set("zZ") else None)


def holds_times(type: pa.DataType) -> bool:
    inner = (type.field(index).type for index in range(type.num_fields))
    return bool(pa.types.is_timestamp(type) or pa.types.is_date(type) or any(map(holds_times, inner)))


def with_text_for_times(type: pa.DataType) -> pa.DataType:
    """Return the type in which a text format is asked for a column whose times have patterns."""
    if pa.types.is_struct(type):
        return pa.struct({field.name: with_text_for_times(field.type) for field in type})
    if pa.types.is_nested(type) and not pa.types.is_map(type):
        return pa.list_(with_text_for_times(type.value_type))
    return pa.string() if holds_times(type) else type


def parse_times(texts: pa.Array, patterns: Sequence[str]) -> pa.Array:
    """Return each text's time by the one of the patterns that fits it, or null."""
    if len(patterns) > 1 and texts.null_count < len(texts):
        # A pattern that fails is slow, so those with as many colons as the first text go first.
        colons = texts[pc.index(texts.is_valid(), True).as_py()].as_py().count(":")
        patterns = sorted(patterns, key=lambda pattern: pattern.count(":") != colons)
    # DuckDB takes words such as `epoch` under any pattern, and 24 for a year of four digits.
    query = (
        "SELECT CASE WHEN year(time) >= 1000 AND regexp_matches(text, '[0-9]') THEN time END "
        "FROM (SELECT text, try_strptime(trim(text), ?) AS time FROM texts)"
    )
    with connection() as cursor:
        cursor.register("texts", pa.table({"text": texts}))
        return cursor.sql(query, params=[list(patterns)]).to_arrow_table().column(0).combine_chunks()


def cast_times(
    name: str, column: pa.Array | pa.ChunkedArray, type: pa.DataType, patterns: Sequence[str]
) -> pa.ChunkedArray:
    """Like `cast_column`, with patterns for the column's times, if it has any."""
    if not patterns:
        return cast_column(name, column, type)
    try:
        return cast_column(name, column, type, partial(_cast_by_patterns, patterns))
    except RowError as error:
        mend = "Mend the value, or `time_format`, which may give each column its own. The type is set by `types`."
        raise RowError(error.row, f"{error.problem} in the form {patterns[0]!r}", mend) from None


def _cast_by_patterns(patterns: Sequence[str], values: pa.Array, type: pa.DataType) -> pa.Array:
    if not holds_times(type) or not (values.type in TEXTS or pa.types.is_integer(values.type)):
        return cast_values(values, type)
    if patterns[0] == COUNT:
        return values.cast(pa.int64()).cast(type)
    times = parse_times(values.cast(pa.string()), patterns)
    if times.type.tz and not getattr(type, "tz", None):
        raise pa.ArrowInvalid("a zone would be lost")
    if getattr(type, "tz", None) and not times.type.tz:
        times = pc.assume_timezone(times, type.tz)
    result = cast_values(times, type)
    if times.null_count == values.null_count:
        return result
    # Other files or columns may hold ISO 8601 or counts, which are taken unless they look like the pattern.
    if re.fullmatch("(%.)+", patterns[0]) or patterns[0].startswith("%Y-%d"):
        raise pa.ArrowInvalid("a value does not fit the pattern")
    return pc.coalesce(result, cast_values(pc.if_else(times.is_null(), values, None), type))
