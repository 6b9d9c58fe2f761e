"""Counts of rows and items, which travel with the chunks and add up to the report."""

from collections import Counter
from collections.abc import Mapping
from enum import StrEnum, auto
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beam_tensor.chunks import marks
from beam_tensor.chunks.items import count_real_items


class Fate(StrEnum):
    """What became of some rows or items."""

    IN = auto()
    ADDED = auto()
    FILLER = auto()
    REPEATED = auto()
    OUT = auto()
    DROPPED = auto()
    MERGED = auto()
    IN_OTHER_SPLITS = auto()
    TRUNCATED = auto()
    NULL = auto()
    PADDED = auto()
    # These show only under the report's steps.
    ENTERED = auto()
    TRUNCATED_AGAIN = auto()
    LEFT_OUT = auto()
    REASONING_LEFT_OUT = auto()  # of a chat, by its template
    OFFERED = auto()  # by one source of a mix
    TAKEN = auto()
    DROPPED_FROM = auto()  # dropped rows again, by their source and their rule
    DETAIL = auto()  # a number that only one kind of step has, which no balance includes
    # These are never shown.
    RAN = auto()  # keeps a step that got no rows in the report, or a rule that dropped none
    DUE = auto()  # at an exchange, where as many must arrive
    ARRIVED = auto()
    UNACCOUNTED = auto()  # a DoFn of the user's had the chunk, and may have changed its items


class StepId(NamedTuple):
    order: int
    name: str


# For the counts of reading, and of moves that the engine makes by itself.
UNLISTED = StepId(-1, "")
# Takes the place of a column that was used up or left out. Its counts stay with their steps, but leave the totals.
GONE = ""
# The topic, among a step's details, of the rows that its rules dropped.
RULES = "rules"


class Count(NamedTuple):
    """The key of a number of rows, or of one column's items. The engine fills in the step."""

    fate: Fate
    column: str | None = None
    step: StepId | None = None
    source: str | None = None
    detail: tuple[str, str] | None = None  # its topic and its name


Tally = Counter[Count]


def count_rows(fate: Fate, rows: int) -> Tally:
    return +Counter({Count(fate): int(rows)})


def count_items(fate: Fate, items: Mapping[str, int]) -> Tally:
    return +Counter({Count(fate, column): int(number) for column, number in items.items()})


def count_details(topic: str, numbers: Mapping[str, int]) -> Tally:
    """Count something under a step's `details` in the report, such as the rows that found no match."""
    return +Counter({Count(Fate.DETAIL, detail=(topic, name)): int(number) for name, number in numbers.items()})


def count_by_rule(dropped: Mapping[str, int]) -> Tally:
    """Count the rows that each of a step's rules dropped. A rule that dropped none is in the report too."""
    return count_details(RULES, dropped) + Counter(Count(Fate.RAN, detail=(RULES, name)) for name in dropped)


def count_input(table: pa.Table) -> Tally:
    """Count rows and items as read. The filler rows of an earlier output are still filler."""
    real = table.num_rows
    if marks.has_row_mask(table.schema):
        real = int(np.count_nonzero(table.column(marks.ROW_MASK)))
    rows = count_rows(Fate.IN, real) + count_rows(Fate.FILLER, table.num_rows - real)
    return rows + count_items(Fate.IN, count_real_items(table))


def attribute(tally: Tally, step: StepId) -> Tally:
    """Put the counts that have no step yet under this one."""
    result: Tally = Counter()
    for count, number in tally.items():
        result[count if count.step else count._replace(step=step)] += number
    return result


def rename_counts(tally: Tally, names: Mapping[str, str]) -> Tally:
    result: Tally = Counter()
    for count, number in tally.items():
        result[count._replace(column=count.column and names.get(count.column, count.column))] += number
    return result
