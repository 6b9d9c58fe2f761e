"""The arguments `bad_rows` and `max_bad`, which let a step set aside the rows that it cannot take.

The step drops them with `drop_bad_rows`, which counts them in each chunk's tally. `BadRows.limited` adds up those
counts, and holds the other rows back until the share is known, so that nothing is written if it is too high.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from beam_tensor.arguments import check_choice
from beam_tensor.chunks.accounting import remove_rows
from beam_tensor.chunks.chunk import CITED_ORIGIN, CITED_POSITION, Chunk, Dropped
from beam_tensor.chunks.tally import UNLISTED, Fate, Tally, count_details
from beam_tensor.errors import RowError, TensorError
from beam_tensor.steps.fitting import Combiner, UsesFitted
from beam_tensor.steps.planner import Planner, Rows

TOPIC = "bad_rows"
_GOOD = ""
_COUNTS = pa.schema({"reason": pa.string(), "rows": pa.int64()})
_REASONS_IN_ERROR = 3
_WORD = r"[A-Za-z][\w'-]*"
_OPENING = re.compile(rf"(?:\w+: )?((?:[Cc]olumn )?(?:'[^']*' (?:or )?)*(?:{_WORD}(?: {_WORD})*)?)( ?)")
_CLOSING = re.compile(r".*(, (?:which is not [\w<> ]*[\w>]|not a list))", re.DOTALL)


class BadRows:
    def __init__(self, step: str, bad_rows: Any, max_bad: Any) -> None:
        self.drops = check_choice(f"{step}: bad_rows", bad_rows, ["error", "drop"]) == "drop"
        if isinstance(max_bad, bool) or not isinstance(max_bad, int | float) or not 0 <= max_bad <= 1:
            raise TensorError(f"{step}: max_bad must be a share from 0 to 1, such as 0.05, not {max_bad!r}.")
        self._step, self._max_bad = step, float(max_bad)

    def limited(self, planner: Planner, rows: Rows) -> Rows:
        """Return the rows of the stage that has just dropped the bad ones, once it is known that those were few."""
        if not self.drops or self._max_bad == 1:
            return rows
        if not rows.facts.is_finite:
            raise TensorError(
                f"{self._step}: `max_bad` is a share of the whole data set, which a stream or a window is not. "
                "Set it to 1, and watch the dead letters."
            )
        return planner.zip(rows, _Wait(), planner.fit(_Limit(self._step, self._max_bad), rows, None))


def drop_bad_rows(chunk: Chunk, faults: Sequence[RowError]) -> Chunk:
    """Drop the rows that have a fault, of which each has one, in order. Call this even if there are none."""
    rows = np.array([fault.row for fault in faults], np.int64)
    letters, joint = chunk.take(rows), ""
    if letters.origins is not None and (letters.origins >= 0).all():  # each cites itself, to name its file and line
        cited = letters.table.append_column(CITED_ORIGIN, pa.array(letters.origins))
        letters, joint = letters.with_table(cited.append_column(CITED_POSITION, pa.array(rows))), ", in"
    return set_aside(chunk, rows, letters, [fault.problem + joint for fault in faults])


def set_aside(chunk: Chunk, rows: np.ndarray, letters: Chunk, reasons: Sequence[str]) -> Chunk:
    """Drop some rows as bad, with the rows of `letters` as their dead letters."""
    is_bad = np.zeros(len(chunk), bool)
    is_bad[rows] = True
    kept = remove_rows(chunk, is_bad, Fate.DROPPED).with_counts(count_reasons(reasons))
    dropped = Dropped(letters, np.arange(len(rows)), lambda _: pa.array(reasons, pa.string()))
    return replace(kept, dropped=(*chunk.dropped, dropped))


def count_reasons(reasons: Iterable[str]) -> Tally:
    return count_details(TOPIC, Counter(map(_without_values, reasons)))


def _without_values(reason: str) -> str:
    """Return the words that rows with the same fault share, so that the report stays short.

    >>> _without_values("Tokenize: column 'text' is null, in")
    "column 'text' is null"
    >>> _without_values("column 'age' holds 'ten', which is not int64. Mend the value.")
    "column 'age' holds ..., which is not int64"
    """
    opening, closing = _OPENING.match(reason), _CLOSING.match(reason)
    assert opening is not None  # each of its parts may be empty
    words = opening[1].strip()
    gap = " ..." if opening[2] or not words else ""
    return f"{words[:1].lower()}{words[1:]}{gap}{closing[1] if closing else ''}".strip()


class _Limit(Combiner):
    """Counts the good rows and each kind of bad row, and stops if too many are bad."""

    def __init__(self, step: str, max_bad: float) -> None:
        self.name, self._max_bad = step, max_bad

    def summarise(self, chunk: Chunk) -> pa.Table:
        # Earlier steps have left their counts too. The one that is judged here is the latest.
        latest = max((count.step or UNLISTED for count in chunk.tally), default=UNLISTED)
        counts = {
            count.detail[1]: rows
            for count, rows in chunk.tally.items()
            if count.step == latest and count.detail and count.detail[0] == TOPIC
        }
        return pa.table([[_GOOD, *counts], [len(chunk), *counts.values()]], schema=_COUNTS)

    def merge(self, summaries: list[pa.Table]) -> pa.Table:
        sums = pa.concat_tables(summaries).group_by("reason", use_threads=False).aggregate([("rows", "sum")])
        return pa.table([sums["reason"], sums["rows_sum"]], schema=_COUNTS).sort_by("reason")

    def finish(self, summary: pa.Table | None) -> pa.Table:
        summary = _COUNTS.empty_table() if summary is None else summary
        counts = Counter(dict(zip(*summary.to_pydict().values(), strict=True)))
        total = counts.total()
        del counts[_GOOD]
        if counts and counts.total() / total > self._max_bad:
            reasons = "; ".join(f"{reason} ({rows:,})" for reason, rows in counts.most_common(_REASONS_IN_ERROR))
            raise TensorError(
                f"{self.name}: {counts.total():,} of {total:,} rows are bad, which is more than the share "
                f"{self._max_bad:g}: {reasons}. To see the first, set `bad_rows` to error. To go on, raise `max_bad`."
            )
        return summary


class _Wait(UsesFitted[pa.Table]):
    """Passes the rows on once the counts have come."""

    bounded_growth = True

    def prepare(self, fitted: pa.Table) -> pa.Table:
        return fitted

    def apply(self, chunk: Chunk, prepared: pa.Table | None) -> Chunk:
        return chunk
