"""The type of a CSV column, from all of its cells.

Arrow's own guess takes 007 for 7. Both its guess and DuckDB's round long ids, and go by the first rows alone.
"""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_tensor.arrow.type_names import type_name
from beam_tensor.chunks.numeric_ids import SEVERAL_SPELLINGS
from beam_tensor.errors import TensorError
from beam_tensor.kernels.csv_numbers import (
    ABOVE_DOUBLE,
    ABOVE_INT64,
    BARE_EXPONENT,
    CODE,
    FLOAT,
    INTEGER,
    MIXED_WIDTHS,
    NEGATIVE,
    NOT_FINITE,
    PROSE_BYTES,
    TRAILING_ZERO,
    WORD,
    classify_cells,
)
from beam_tensor.storage.inputs.fragments import Settled
from beam_tensor.storage.inputs.options import Findings, ReadOptions
from beam_tensor.storage.inputs.times import SPELLINGS, Spelling

# What R, databases and spreadsheets write for null. In a column of text, these are words like any other.
MISSING = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "None", "NaT", "\\N")

# Further kinds of cell, after those that the kernel tells.
_TEXT, _MISSING, _PLACEHOLDER, _FORMATTED, _BOOLEAN = (BARE_EXPONENT << n for n in range(1, 6))
_DATE, _TIME, _INSTANT, _MICROSECONDS, _NANOSECONDS, _NOT_ISO = (_BOOLEAN << n for n in range(1, 7))
_NUMBERS = INTEGER | NEGATIVE | ABOVE_DOUBLE | ABOVE_INT64 | FLOAT | NOT_FINITE | TRAILING_ZERO | BARE_EXPONENT
_FRACTIONS = _MICROSECONDS | _NANOSECONDS
_UNITS = {0: "s", _MICROSECONDS: "us", _NANOSECONDS: "ns"}

_SIGN, _CURRENCY, _GROUP = "[-+(\u2212]?", "[$€£¥]?", "[,.'\u00a0\u202f]"
_DIGIT = "[0-9\uff10-\uff19]"
_WORDS = {
    _MISSING: "|".join(map(re.escape, MISSING)),
    _BOOLEAN: "true|false|True|False|TRUE|FALSE",
    # Such as -, ? and #DIV/0!
    _PLACEHOLDER: "[-?.\u2013\u2014 ]+|#[A-Z/0]+[!?]",
    # Such as 1,5 and 1,234.5 and $12 and (7.5)
    _FORMATTED: f"{_SIGN}{_CURRENCY}{_SIGN}({_DIGIT}{{1,3}}({_GROUP}{_DIGIT}{{3}})+|{_DIGIT}+)([.,\uff0e]{_DIGIT}+)?"
    f"([-)]| ?[%$€£¥])?",
}
_ANY_WORD = re.compile("|".join(_WORDS.values()))
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d(?:[T ][\d:.]+(Z| UTC|[-+][\d:]+)?)?")
_ANY_SPELLING = (1 << len(SPELLINGS)) - 1
_ISO_SPELLING = 1 << SPELLINGS.index(Spelling("%Y-%m-%d"))
_EVIDENCE = b"evidence"


class Evidence(NamedTuple):
    """What some cells of a column say of its type."""

    kinds: int = 0
    fraction_width: int = 0
    spellings: int = _ANY_SPELLING  # a bit for each of `SPELLINGS` that fits all of its times
    example: str = ""  # a placeholder or a formatted number

    def join(self, other: "Evidence") -> "Evidence":
        widths = {self.fraction_width, other.fraction_width} - {0}
        return Evidence(
            self.kinds | other.kinds,
            MIXED_WIDTHS if len(widths) > 1 else sum(widths),
            self.spellings & other.spellings,
            self.example or other.example,
        )

    def as_field(self, name: str) -> pa.Field:
        return pa.field(name, pa.null(), metadata={_EVIDENCE: json.dumps(self)})


def examine(cells: pa.StringArray, decimal: str) -> Evidence:
    if cells.null_count == len(cells):
        return Evidence()
    _, offsets, data = cells.buffers()
    bounds, is_word = np.frombuffer(offsets, np.int32, len(cells) + 1, 4 * cells.offset), np.zeros(len(cells), bool)
    kinds, width = classify_cells(np.frombuffer(data, np.uint8), bounds, ord(decimal), is_word)
    numbers = Evidence(kinds & ~WORD, width)
    if not kinds & WORD:
        return numbers
    # The first word nearly always shows that a column is text, which spares a look at the others.
    first = cells[int(is_word.argmax())].as_py()
    if kinds & CODE or not _may_be_typed(first) or np.diff(bounds).max() > PROSE_BYTES:
        return Evidence(_TEXT)
    return numbers.join(_examine_words(cells.drop_null() if kinds == WORD else cells.filter(is_word)))


def settle(schemas: Sequence[pa.Schema], options: ReadOptions) -> Settled:
    found: dict[str, set[bytes]] = {}
    for field in (field for schema in schemas for field in schema if field.metadata):
        found.setdefault(field.name, set()).add(field.metadata[_EVIDENCE])
    fields, time_formats = {}, []
    for name, texts in found.items():
        evidence = reduce(Evidence.join, (Evidence(*json.loads(text)) for text in sorted(texts)))
        fields[name] = _field_of(name, evidence)
        if evidence.kinds & _NOT_ISO and fields[name].type != pa.string():
            time_formats.append((name, _spelling_of(name, evidence, options.time_format).patterns))
    settled = [pa.schema(fields.get(name, pa.field(name, pa.null())) for name in schema.names) for schema in schemas]
    return Settled(settled, Findings(time_formats=tuple(time_formats)))


def _may_be_typed(word: str) -> bool:
    return bool(_ANY_WORD.fullmatch(word) or _ISO_TIME.fullmatch(word) or _spellings_like(word))


def _spellings_like(word: str) -> list[Spelling]:
    return [spelling for spelling in SPELLINGS if spelling.shape.match(word)]


def _examine_words(words: pa.StringArray) -> Evidence:
    if times := _examine_times(words):
        return times
    evidence = Evidence()
    for kind, pattern in _WORDS.items():
        if (matches := pc.match_substring_regex(words, f"^(?:{pattern})$")).true_count:
            example = words.filter(matches)[0].as_py()[:40] if kind in (_PLACEHOLDER, _FORMATTED) else ""
            evidence, words = evidence.join(Evidence(kind, example=example)), words.filter(pc.invert(matches))
        if not len(words):
            return evidence
    times = _examine_times(words) if evidence.kinds else None
    return evidence.join(times) if times else Evidence(_TEXT)


def _examine_times(words: pa.StringArray) -> Evidence | None:
    """Return the evidence of words that are all times. A cast that fails is slow, so the first is tried alone."""
    first = words[0].as_py()
    if time := _ISO_TIME.fullmatch(first):
        kind, zone = (_INSTANT, "UTC") if time[1] else (_TIME, None)
        types = {_DATE: pa.date32()} | {kind | fraction: pa.timestamp(unit, zone) for fraction, unit in _UNITS.items()}
        iso = pc.replace_substring(words, " UTC", "Z") if time[1] else words
        for kinds, type in types.items():
            with suppress(pa.ArrowInvalid):
                iso[:1].cast(type)
                iso.cast(type)
                return Evidence(kinds, spellings=_ISO_SPELLING)
    if not (fitting := [spelling for spelling in _spellings_like(first) if spelling.fits(words)]):
        return None
    has_clock, has_fraction = (pc.match_substring_regex(words, mark).true_count > 0 for mark in (":", r":\d\d\."))
    kinds = _NOT_ISO | (_TIME if has_clock else _DATE) | _MICROSECONDS * has_fraction
    return Evidence(kinds, spellings=sum(1 << SPELLINGS.index(spelling) for spelling in fitting))


def _field_of(name: str, evidence: Evidence) -> pa.Field:
    kinds = evidence.kinds
    type = _type_of(kinds & ~(_MISSING | _PLACEHOLDER | _FORMATTED | _NOT_ISO))
    if not evidence.spellings:
        type = pa.string()
    if kinds & _FORMATTED and not kinds & ~(_NUMBERS | _MISSING | _PLACEHOLDER | _FORMATTED):
        raise TensorError(
            f"Column {name!r} looks like numbers, but holds {evidence.example!r}. If a comma is the decimal mark, set "
            "`decimal` in `csv`. Otherwise declare the column a string in `types`, and convert it with Compute."
        )
    if kinds & _FORMATTED or (kinds and type == pa.null()):
        return pa.field(name, pa.string())
    if kinds & _PLACEHOLDER and type != pa.string():
        raise TensorError(
            f"Column {name!r} holds {evidence.example!r} among values of type {type_name(type)}. If that stands for "
            "null, add it to `null_values` in `csv`. If the column is text, declare it a string in `types`."
        )
    is_respelt = kinds & BARE_EXPONENT or (kinds & TRAILING_ZERO and evidence.fraction_width == MIXED_WIDTHS)
    return pa.field(name, type, metadata={SEVERAL_SPELLINGS: "true"} if is_respelt and type == pa.float64() else None)


def _type_of(kinds: int) -> pa.DataType:
    if not kinds & ~_NUMBERS:
        return _number_type(kinds)
    if kinds in (_BOOLEAN, _DATE):
        return pa.bool_() if kinds == _BOOLEAN else pa.date32()
    if not kinds & ~(_DATE | _TIME | _FRACTIONS) or not kinds & ~(_INSTANT | _FRACTIONS):
        return pa.timestamp(_UNITS.get(kinds & _FRACTIONS, "ns"), "UTC" if kinds & _INSTANT else None)
    return pa.string()


def _number_type(kinds: int) -> pa.DataType:
    if not kinds:
        return pa.null()
    if kinds & (FLOAT | NOT_FINITE):
        return pa.string() if kinds & ABOVE_DOUBLE or kinds == NOT_FINITE else pa.float64()
    return pa.int64() if not kinds & ABOVE_INT64 else pa.string() if kinds & NEGATIVE else pa.uint64()


def _spelling_of(name: str, evidence: Evidence, given: str | None) -> Spelling:
    fitting = [spelling for bit, spelling in enumerate(SPELLINGS) if evidence.spellings >> bit & 1]
    given = (given or "").replace("%-", "%")
    first, *others = [spelling for spelling in fitting if given.startswith(spelling.day)] or fitting
    if others:
        clock = " %H:%M" if evidence.kinds & _TIME else ""
        raise TensorError(
            f"Column {name!r} holds times whose day and month could be either way round. Set `time_format` to "
            f"{first.day + clock!r} if the month comes first, or to {others[0].day + clock!r} if the day does."
        )
    return first
