"""Reading under `bad_rows="drop"`.

A row is bad if it fails when it is read alone, so neither its neighbours nor the chunks have a say. It keeps its
place, as a row of nulls, and the column `NOTE` says what is wrong with it. Rows can therefore be counted and shared
among workers before they are parsed. `DropNoted` then drops the bad ones, as any step would.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_tensor.arrow.ragged import Indices, combined
from beam_tensor.arrow.take import take_rows
from beam_tensor.chunks.chunk import PRIVATE, Chunk
from beam_tensor.errors import RowError
from beam_tensor.steps.bad_rows import set_aside
from beam_tensor.steps.step import RowStage
from beam_tensor.storage.inputs.options import SOURCE_FILE, SOURCE_ROW

# What a format adds to the pieces that it reads: each row's line, and for a bad row its fault and its text.
LINE, FAULT, RECORD = f"{PRIVATE}line", f"{PRIVATE}fault", f"{PRIVATE}record"
_LETTER = pa.schema(
    {SOURCE_FILE: pa.string(), "source_line": pa.int64(), SOURCE_ROW: pa.int64(), "record": pa.string()}
)
# Null on a good row.
NOTE = pa.field(f"{PRIVATE}bad_row", pa.struct([*_LETTER, pa.field(FAULT, pa.string())]))
# Rows that fail together are tried again in this many parts. With only two, each would be parsed many times over.
_PARTS = 8
# More rows than this after a suspect are halved, so that they are not all tried again for each of their bad rows.
_MANY_ROWS = 256


class Fault(NamedTuple):
    reason: str
    # Which of the rows is likely to blame. It only shortens the search.
    suspect: int | None = None


def find_faults(rows: int, fault_in: Callable[[int, int], Fault | None]) -> dict[int, str]:
    """Return the reason of each row that fails alone, in order. `fault_in` tries the rows in a range."""
    reasons, ranges = {}, [(0, rows)]
    while ranges:
        begin, end = ranges.pop()
        if begin == end or (fault := fault_in(begin, end)) is None:
            continue
        if end - begin == 1:
            reasons[begin] = fault.reason
            continue
        cuts = [*range(begin, end, -(-(end - begin) // _PARTS)), end]
        if fault.suspect is not None and 0 <= fault.suspect < end - begin:
            after = begin + fault.suspect + 1
            cuts = [begin, after - 1, after, (after + end) // 2 if end - after > _MANY_ROWS else end, end]
        ranges += reversed(list(pairwise(cuts)))
    return reasons


def convert_or_null(convert: Callable[[Any], Any], column: Any) -> tuple[Any, dict[int, str]]:
    """Convert a column, with a null for each value that raises a `RowError`. Return what was wrong with those too."""

    def fault_in(begin: int, end: int) -> Fault | None:
        try:
            convert(column[begin:end])
        except RowError as error:
            return Fault(f"c{error.problem[1:]}. {error.mend}", error.row)
        return None

    try:
        return convert(column), {}
    except RowError:
        faults = find_faults(len(column), fault_in)
    good = np.setdiff1d(np.arange(len(column)), list(faults))
    converted = convert(take_rows(pa.table({"": column}), good).column(0))
    return with_gaps(pa.table({"": converted}), len(column), list(faults)).column(0), faults


def with_gaps(good: pa.Table, rows: int, gaps: Sequence[int]) -> pa.Table:
    """Spread some rows over `rows` places, with nulls in the gaps."""
    if not gaps:
        return good
    is_gap = np.zeros(rows, bool)
    is_gap[gaps] = True
    padded = [pa.chunked_array([*column.chunks, pa.nulls(1, column.type)]) for column in good.columns]
    places = np.where(is_gap, len(good), np.cumsum(~is_gap) - 1)
    return take_rows(pa.table(padded, names=good.schema.names), places) if padded else pa.table({"": pa.nulls(rows)})


def with_faults(
    table: pa.Table, faults: Mapping[int, str], records: Mapping[int, bytes], lines: Indices | None = None
) -> pa.Table:
    """Add what a format says of its rows to a piece that has them all."""
    texts = {row: record.decode(errors="backslashreplace") for row, record in records.items()}
    table = table.append_column(FAULT, _sparse(faults, len(table))).append_column(RECORD, _sparse(texts, len(table)))
    return table if lines is None else table.append_column(LINE, pa.array(lines, pa.int64()))


def notes_of(columns: Mapping[str, Any], later_faults: Mapping[int, str], path: str, numbers: Indices) -> pa.Array:
    """Return the column `NOTE` for a piece. `later_faults` were found after its format had read it."""
    rows = len(numbers)
    faults, records, lines = (
        combined(columns[name]) if name in columns else pa.nulls(rows, type)
        for name, type in ((FAULT, pa.string()), (RECORD, pa.string()), (LINE, pa.int64()))
    )
    faults = pc.coalesce(faults, _sparse(later_faults, rows))
    files = pc.if_else(faults.is_valid(), path, None)
    return pa.StructArray.from_arrays(
        [files, lines, pa.array(numbers), records, faults], fields=list(NOTE.type), mask=faults.is_null()
    )


def _sparse(texts: Mapping[int, str], rows: int) -> pa.Array:
    places = np.full(rows, len(texts))
    places[list(texts)] = np.arange(len(texts))
    return pa.array([*texts.values(), None], pa.string()).take(places)


def good_rows(chunk: Chunk) -> pa.Table:
    """Leave out the bad rows, for a read outside a job."""
    return (DropNoted()(chunk) if NOTE.name in chunk.table.schema.names else chunk).table


class DropNoted(RowStage):
    keeps_rows = False
    bounded_growth = True

    def __call__(self, chunk: Chunk, /, *_: Any, **__: Any) -> Chunk:
        notes = combined(chunk.table[NOTE.name])
        rows = np.flatnonzero(notes.is_valid().to_numpy(zero_copy_only=False))
        *fields, faults = notes.take(rows).flatten()
        reasons = [f"ReadSequences: {fault}" for fault in faults.to_pylist()]
        letters = Chunk(pa.table(fields, schema=_LETTER))
        return set_aside(chunk.with_table(chunk.table.drop_columns(NOTE.name)), rows, letters, reasons)
