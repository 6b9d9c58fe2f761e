"""Keeping the first row of each value. Rows wait in their chunks, and only hashes travel."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from beam_tensor.arguments import check_names, require_columns
from beam_tensor.arrow.ragged import Indices, combined
from beam_tensor.chunks import marks
from beam_tensor.chunks.accounting import drop_rows
from beam_tensor.chunks.chunk import CITED_ORIGIN, CITED_POSITION, PRIVATE, Chunk
from beam_tensor.chunks.facts import Facts, Positions
from beam_tensor.chunks.numeric_ids import require_distinct_ids
from beam_tensor.chunks.padding import require_unpadded
from beam_tensor.steps.keys import (
    HIGH,
    LOW,
    column_of,
    hash_keys,
    sort_by_key,
    without_filler,
)
from beam_tensor.steps.partitioning import receivers_by_hash
from beam_tensor.steps.place import Recut, with_positions, without_positions
from beam_tensor.steps.step import Lookup, Routed, Router, Routing, RowStage, Stage, Step, Totals

# The first row of its chunk that has a row's value, and whether an earlier row anywhere has it.
_FIRST, _REPEATS = f"{PRIVATE}first", f"{PRIVATE}repeats"
_CITED = (CITED_ORIGIN, CITED_POSITION)


class DedupStep(Step):
    name = "Dedup"
    drops_rows = True
    _cites = False

    def __init__(self, by: str | Sequence[str]) -> None:
        self.by = check_names("Dedup: by", by)
        self.label = ", ".join(self.by)

    def for_dead_letters(self) -> Step:
        twin = copy.copy(self)
        twin._cites = True
        return twin

    def stages(self, facts: Facts, chunk_bytes: int) -> Sequence[Stage]:
        # Chunks of unknown types may spell one value in several, as 1 and 1.0. Moving them gives them one schema.
        is_mixed = facts.schema is None and facts.positions is not Positions.NONE
        return [*[Recut()] * is_mixed, _FindRepeats(self.by, self._cites), _DropRepeats(self.label)]


class _FindFirsts(Router):
    """Brings together the questions about one value, of which each chunk asks at most one."""

    keeps_rows = needs_consecutive_positions = False

    def plan(self, totals: Totals) -> Routing:
        count = totals.cut.count_chunks(totals.rows, totals.size)
        return Routing(count, count)

    def route(self, chunk: Chunk, count: int, answer: None) -> Iterator[Routed]:
        receivers = receivers_by_hash(column_of(chunk.table, HIGH), count)
        yield Routed(with_positions(chunk, chunk.start + np.arange(len(chunk))), receivers)

    def assemble(self, chunk: Chunk, receiver: int, count: int) -> Chunk:
        chunk, positions = without_positions(chunk)
        table = chunk.table.drop_columns([HIGH, LOW])
        firsts = _first_of_value(column_of(chunk.table, HIGH), column_of(chunk.table, LOW), positions)
        repeats = firsts != np.arange(len(chunk))
        answered = np.flatnonzero(repeats | (column_of(table, _FIRST) == 0))  # so that every chunk gets an answer
        answers = table.append_column(_REPEATS, pa.array(repeats)).take(answered)
        for name in _cited_in(table):
            answers = answers.drop_columns(name).append_column(name, table.column(name).take(firsts[answered]))
        return chunk.with_new_rows(answers)


@dataclass
class _FindRepeats(Lookup):
    by: tuple[str, ...]
    needs_positions: bool  # to cite a row by, if its origin is unknown
    router = _FindFirsts()

    def ask(self, chunk: Chunk) -> tuple[Chunk, pa.Table]:
        table = chunk.table
        require_columns("Dedup", self.by, table.schema.names)
        require_unpadded("Dedup", table.schema, self.by)
        for name in self.by:
            require_distinct_ids("Dedup", table.field(name))
        names = [*self.by, *[marks.ROW_MASK] * marks.has_row_mask(table.schema)]  # filler must not pass for a first row
        hashes, rows = hash_keys([combined(table.column(name)) for name in names]), np.arange(len(chunk))
        firsts = _first_of_value(hashes[HIGH], hashes[LOW], rows)
        facts = {**hashes, _FIRST: rows}
        if self.needs_positions:
            facts |= _citations(chunk)
        questions = pa.table({name: values[firsts == rows] for name, values in facts.items()})
        return chunk.with_table(table.append_column(_FIRST, pa.array(firsts))), questions

    def tell(self, chunk: Chunk, answers: pa.Table) -> Chunk:
        table, firsts, asked = (
            chunk.table.drop_columns(_FIRST),
            column_of(chunk.table, _FIRST),
            column_of(answers, _FIRST),
        )
        repeats = firsts != np.arange(len(chunk))
        repeats[asked] = column_of(answers, _REPEATS)
        for name in _cited_in(answers):
            cited = _citations(chunk)[name].copy()
            cited[asked] = column_of(answers, name)
            table = table.append_column(name, pa.array(cited[firsts]))
        return chunk.with_table(table.append_column(_REPEATS, pa.array(repeats)))


@dataclass
class _DropRepeats(RowStage):
    by: str
    keeps_rows = False
    bounded_growth = True

    def __call__(self, chunk: Chunk) -> Chunk:
        chunk = without_filler(chunk)
        kept = drop_rows(chunk, column_of(chunk.table, _REPEATS), f"has the same {self.by} as")
        return kept.with_table(kept.table.drop_columns([_REPEATS, *_cited_in(kept.table)]))


def _first_of_value(high: np.ndarray, low: np.ndarray, positions: Indices) -> Indices:
    """Return for each row the one of least position that has the same hash."""
    rows, offsets = sort_by_key(high, low)
    lengths, positions, firsts = np.diff(offsets), positions[rows], np.empty(len(rows), np.int64)
    least = np.minimum.reduceat(positions, offsets[:-1])
    firsts[rows] = np.repeat(rows[positions == np.repeat(least, lengths)], lengths)
    return firsts


def _citations(chunk: Chunk) -> dict[str, Indices]:
    origins = np.full(len(chunk), -1) if chunk.origins is None else chunk.origins
    return {CITED_ORIGIN: origins, CITED_POSITION: chunk.start + np.arange(len(chunk))}


def _cited_in(table: pa.Table) -> list[str]:
    return [name for name in _CITED if name in table.schema.names]
