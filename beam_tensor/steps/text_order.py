"""Telling text whose order is that of its characters from numbers and times that are stored as text.

A value's shape is its text with every digit as 0. Numbers and times sort rightly as text only if all of them have one
shape and one time zone, and the most significant digit comes first.
"""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_tensor.arrow.ragged import combined
from beam_tensor.errors import TensorError

# These patterns are for RE2, which both Arrow and DuckDB use. They match a value and its shape alike.
_NUMBER = r"[-+]?[$€£]?(\d[\d,]*(\.\d*)?|\.\d+)([eE][-+]?\d+)?%?"
_DATE = (
    r"\d{4}([-/.]\d{1,2}){2}|(\d{1,2}[-/.]){2}\d{2,4}|\d{4}[-/]W?\d{1,2}|\d{1,2}[-/]\d{4}|\d{1,2}/\d{1,2}"
    r"|\d{4}年\d{1,2}月(\d{1,2}日)?"
)
_MONTH = (
    r"(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?|(nov|dec)(ember)?)"
)
_DAY = r"\d{1,4}(st|nd|rd|th)?"
_NAMED_DATE = rf"({_DAY}[-/ .]*{_MONTH}([-/ .,]*{_DAY})?|{_MONTH}[-/ .,]*{_DAY}(,? \d{{2,4}})?)"
_WEEKDAY = r"(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? "
_CLOCK = r"\d{1,2}(:\d\d){1,2}([.,]\d+)?( ?[ap]\.?m\.?)?|\d{1,2} ?[ap]m"
_ZONE = r"( ?(Z|[A-Z]{2,4}T|UTC|[A-Z]+/\w+))?( ?[-+]\d\d(:?\d\d)?)?"
_TIME = (
    rf"({_WEEKDAY})?({_DATE}|{_NAMED_DATE})(([T_:]|,? +(at )?)({_CLOCK}|\d\d){_ZONE}( \d{{4}})?)?"
    rf"|({_CLOCK}|\d{{8}}T\d{{4,6}}){_ZONE}"
)
# Any other spelling: short groups of digits, and at most one year or whole date. Ids have letters or longer groups.
_SEPARATOR = r"[-/.,:_ T年月日時时分秒]"
_NAME = rf"({_MONTH}|(mon|tue|wed|thu|fri|sat|sun)[a-z]*|[ap]\.?m)"
_GAP = rf"({_SEPARATOR}|{_NAME}|st|nd|rd|th|at|of|h)+"
_SHORT, _LONG = r"\d{1,2}", r"(\d{4}|\d{8})"
_GROUPS = (
    rf"({_NAME}({_GAP})?)?(({_SHORT}{_GAP})+({_SHORT}|{_LONG})|{_LONG}{_GAP}{_SHORT})({_GAP}{_SHORT})*"
    rf"(:\d\d[.,]\d+)?({_GAP})?{_ZONE}"
)
NUMBER_OR_TIME = rf"(?i)^\s*({_NUMBER}|{_TIME}|{_GROUPS})\s*$"
YEAR_FIRST = r"^\d{4}([-/.]\d\d|$)"
_FULL_CLOCK = rf"\d\d(:\d\d){{0,2}}([.,]\d+)?{_ZONE}"
SORTS_AS_TEXT = (
    rf"^\s*(\+?[$€£]?[\d,]*\.?\d*%?|(\d{{4}}([-/.]W?\d\d){{1,2}}|\d{{4}}年\d\d月(\d\d日)?)([T_ ]{_FULL_CLOCK})?"
    rf"|{_LONG}({_SEPARATOR}+\d\d)+([.,]\d+)?{_SEPARATOR}?{_ZONE}|\d\d[-_]\d\d"
    rf"|{_FULL_CLOCK}|\d{{8}}T\d+{_ZONE})\s*$"
)
MEND = (
    "Give the column its type with the reader's `types`, and `time_format` for times that are not ISO, or convert it "
    "with Compute. To order by characters, use encode() of it."
)

_TEXTS = (pa.string(), pa.large_string())
_SHAPE_OF_BYTE = np.arange(256, dtype=np.uint8)
_SHAPE_OF_BYTE[ord("0") : ord("9") + 1] = ord("0")
_OFFSET = re.compile(r"(?:[:T]0+(?:[.,]0+)? ?[A-Z]*)([-+]00(?::?00)?\s*)$")
# Fractions may differ in length, as long as what follows them sorts before a digit and a point.
_FRACTION = re.compile(r"^([^.]*0)\.0+(?=$|\+)")


class Spellings(NamedTuple):
    """How a text column's values are spelt. Those of several chunks add up, so no verdict depends on the cuts."""

    words: int
    numbers_and_times: int
    # A value for each form, which is a shape and a zone. Two are enough to refuse a column.
    examples: dict[str, str]
    # One of the words, which may be all that kept a reader from taking the column for numbers or times.
    word: str | None


def has_text(schema: pa.Schema | None, names: Sequence[str]) -> bool:
    """Tell whether any of the columns is text, or may be."""
    if schema is None:
        return bool(names)
    return any(field.name in names and field.type in _TEXTS for field in schema)


def spellings_of(table: pa.Table, names: Sequence[str]) -> dict[str, Spellings]:
    columns = [name for name in names if has_text(table.schema, [name])]
    return {name: _spellings(combined(table.column(name)).drop_null()) for name in columns}


def require_true_order(step: str, chunks: Iterable[dict[str, Spellings]]) -> None:
    """Refuse a column that mostly spells numbers or times, unless its order as text is theirs too."""
    by_column: dict[str, list[Spellings]] = {}
    for chunk in chunks:
        for name, spellings in chunk.items():
            by_column.setdefault(name, []).append(spellings)
    for name, parts in by_column.items():
        if sum(part.numbers_and_times - part.words for part in parts) <= 0:
            continue
        examples = list({form: value for part in parts for form, value in part.examples.items()}.values())
        if len(examples) > 1 or not pc.match_substring_regex(examples[0], SORTS_AS_TEXT).as_py():
            word = next((part.word for part in parts if part.word), None)
            stray = f" It also holds {word!r:.60}, which is neither." if word else ""
            raise TensorError(
                f"{step}: column {name!r} is text, so values such as {' and '.join(map(repr, examples[:2]))} would be "
                f"ordered by their characters, and not as numbers or times.{stray} {MEND}"
            )


def _spellings(values: pa.Array) -> Spellings:
    shapes = _shapes(values).dictionary_encode()
    indices, distinct = shapes.indices.to_numpy(), shapes.dictionary
    counts = np.bincount(indices, minlength=len(distinct))
    is_measure = np.asarray(pc.match_substring_regex(distinct, NUMBER_OR_TIME), bool)
    is_word = ~is_measure & (np.asarray(pc.binary_length(distinct)) > 0)
    examples: dict[str, str] = {}
    for index in np.flatnonzero(is_measure):
        shape, alike = distinct[index].as_py(), values.filter(indices == index)
        form = _FRACTION.sub(r"\1", shape)
        if offset := _OFFSET.search(shape):
            zones = pc.utf8_slice_codeunits(alike, -len(offset[1]))
            examples |= {form + zone.as_py(): alike[zones.index(zone).as_py()].as_py() for zone in zones.unique()[:2]}
        else:
            examples[form] = alike[0].as_py()
        if len(examples) > 1:
            break
    word = values[int(is_word[indices].argmax())].as_py() if is_word.any() else None
    return Spellings(int(counts[is_word].sum()), int(counts[is_measure].sum()), examples, word)


def _shapes(values: pa.Array) -> pa.Array:
    if not len(values):
        return values
    text = values.cast(pa.large_string())
    offsets = np.frombuffer(text.buffers()[1], np.int64, len(text) + 1, text.offset * 8)
    data = _SHAPE_OF_BYTE[np.frombuffer(text.buffers()[2] or b"", np.uint8)[offsets[0] : offsets[-1]]]
    return pa.Array.from_buffers(text.type, len(text), [None, pa.py_buffer(offsets - offsets[0]), pa.py_buffer(data)])
