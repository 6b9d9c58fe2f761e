"""Telling raw data by its columns' names, their types and its first rows: chats, an event log, text or a wide table."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from beam_tensor.arrow.schemas import is_sequence
from beam_tensor.cli.text_shapes import Recognised, is_text, recognise_chats, recognise_text
from beam_tensor.cli.wide_tables import ITEMS, KEYS, recognise_table, words_in

# Words in a column's name, the most telling first.
_TIMES = ("timestamp", "time", "ts", "datetime", "date", "unixtime", "unix", "epoch", "at")
# Dates as digits and seconds since 1970 are above this, and durations are seldom.
_LEAST_MOMENT = 10**7


def recognise(sample: pa.Table) -> Recognised | None:
    """Rows that hold lists of numbers are sequences already, whatever else they hold."""
    if any(is_sequence(type) and _holds_numbers(type) for type in sample.schema.types):
        return None
    if chats := recognise_chats(sample):
        return chats
    text, time = recognise_text(sample), _time(sample)
    table = None if text else recognise_table(sample, time if time and _is_moment(sample, time) else None)
    return table or _events(sample, time, by_name=True) or text or _events(sample, time, by_name=False)


def _holds_numbers(type: pa.DataType) -> bool:
    if is_sequence(type):
        return _holds_numbers(type.value_type)
    return bool(pa.types.is_integer(type) or pa.types.is_floating(type))


def _time(sample: pa.Table) -> str | None:
    flat = [field for field in sample.schema if not pa.types.is_nested(field.type) and not pa.types.is_null(field.type)]
    times = [field.name for field in flat if pa.types.is_timestamp(field.type) or pa.types.is_date(field.type)]
    named = [field.name for field in flat if _named([field.name], _TIMES)]
    usable = [name for name in named if _orders_events(sample, name)]
    return _named(times, _TIMES) or next(iter(times), None) or _named(usable, _TIMES) or _named(named, _TIMES)


def _is_moment(sample: pa.Table, name: str) -> bool:
    """A feature such as `time_on_page` is a number whose name has the word in it too."""
    column, words = sample[name], words_in(name)
    if not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type) or pa.types.is_decimal(column.type)):
        return bool(pa.types.is_temporal(column.type))
    if words <= {*_TIMES, "event"} or words & {"timestamp", "unix"} or name.lower().endswith("_at"):
        return True
    return (pc.approximate_median(column).as_py() or 0) >= _LEAST_MOMENT


def _events(sample: pa.Table, time: str | None, by_name: bool) -> Recognised | None:
    types = dict(zip(sample.column_names, sample.schema.types, strict=True))
    ids = [name for name, type in types.items() if name != time and (pa.types.is_integer(type) or is_text(type))]
    key = _named(ids, KEYS)
    item = _named((name for name in ids if name != key), ITEMS)
    if not by_name and time:
        distinct = {name: pc.count_distinct(sample[name]).as_py() for name in ids}
        repeating = [name for name in ids if 1 < distinct[name] < sample.num_rows]
        key = key or next((name for name in repeating if name != item), None)
        item = item or max((name for name in repeating if name != key), key=distinct.__getitem__, default=None)
    if not (key and item):
        return None
    if time and _orders_events(sample, time):
        return Recognised("events", {"key": key, "item": item, "time": time})
    doubt = "it is not clear which column holds the events' times, and the order of the rows may not be theirs"
    if time and is_text(types[time]):
        doubt = f"the times in {time!r} are text, which does not sort by time. Give `time_format` in --settings"
    return Recognised("events", {"key": key, "item": item}, doubt=doubt)


def _orders_events(sample: pa.Table, name: str) -> bool:
    """Text does only if it starts with the year: 12/31/2023 would come after 01/01/2024."""
    if not is_text(sample[name].type):
        return _is_moment(sample, name)
    return bool(pc.all(pc.match_substring_regex(sample[name], r"^\d{4}\D\d\d\D\d\d")).as_py())


def _named(names: Iterable[str], words: tuple[str, ...]) -> str | None:
    """Return the name with the most telling word in it. `item_id` tells more than `item_price`.

    >>> _named(["username", "session", "user_age", "userId"], KEYS)
    'userId'
    """
    found = []
    for name in names:
        parts = words_in(name)
        for rank, word in enumerate(words):
            if parts & {word, f"{word}id"}:
                found.append((len(parts - {word, f"{word}id", "id"}), rank, name))
    return min(found)[2] if found else None
