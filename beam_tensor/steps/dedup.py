"""Keeping one row of each value. Rows wait in their chunks, and only hashes travel."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from beam_tensor.arguments import check_choice, check_names
from beam_tensor.arrow.ragged import Indices
from beam_tensor.chunks.accounting import Mask, drop_rows
from beam_tensor.chunks.chunk import CITED_ORIGIN, CITED_POSITION, PRIVATE, Chunk
from beam_tensor.chunks.facts import Facts
from beam_tensor.steps.by_key import ByKey, as_questions, in_one_schema, keyed_events
from beam_tensor.steps.event_order import text_order_check
from beam_tensor.steps.group.order import sort_events
from beam_tensor.steps.keys import HIGH, LOW, column_of, sort_by_key, without_filler
from beam_tensor.steps.place import POSITION
from beam_tensor.steps.step import Lookup, RowStage, Stage, Step

# The row that a chunk would keep of those with a row's value, and whether another row anywhere is kept in its place.
_CHOSEN, _REPEATS = f"{PRIVATE}chosen", f"{PRIVATE}repeats"
_CITED = (CITED_ORIGIN, CITED_POSITION)


class DedupStep(Step):
    name = "Dedup"
    drops_rows = needs_whole_windows = True
    _cites = False

    def __init__(
        self, by: str | Sequence[str], *, order_by: str | Sequence[str] | None = None, keep: str = "start"
    ) -> None:
        self.by, self.keep = check_names("Dedup: by", by), check_choice("Dedup: keep", keep, ["start", "end"])
        self.order_by = () if order_by is None else check_names("Dedup: order_by", order_by)
        self.label = ", ".join(self.by)

    @property
    def window_keys(self) -> tuple[str, ...]:
        return self.by

    def for_dead_letters(self) -> Step:
        twin = copy.copy(self)
        twin._cites = True
        return twin

    def stages(self, facts: Facts, chunk_bytes: int) -> Sequence[Stage]:
        find = _FindRepeats(self.by, _Choose(self.order_by, self.keep), self._cites)
        return [
            *in_one_schema(facts),
            *text_order_check(self.name, facts, self.order_by),
            find,
            _DropRepeats(self.label),
        ]


@dataclass
class _Choose(ByKey):
    """Answers the questions about one value, of which each chunk asks at most one."""

    order_by: tuple[str, ...]
    keep: str

    def answer(self, questions: pa.Table) -> tuple[pa.Table, Mask]:
        chosen = self.chosen_rows(questions)
        repeats = chosen != np.arange(questions.num_rows)
        answers = questions.drop_columns([HIGH, LOW, *self.order_by, *_cited_in(questions)])
        for name in _cited_in(questions):
            answers = answers.append_column(name, questions.column(name).take(chosen))
        return answers.append_column(_REPEATS, pa.array(repeats)), repeats

    def chosen_rows(self, questions: pa.Table) -> Indices:
        """Return for each row the one that is kept of those with its hash."""
        chosen = np.empty(questions.num_rows, np.int64)
        if self.order_by:
            rows, offsets = sort_events(questions, self.order_by)
            kept = rows[offsets[:-1] if self.keep == "start" else offsets[1:] - 1]
        else:  # which spares sorting the rows of each value
            rows, offsets = sort_by_key(column_of(questions, HIGH), column_of(questions, LOW))
            positions, best = column_of(questions, POSITION)[rows], np.minimum if self.keep == "start" else np.maximum
            kept = rows[positions == np.repeat(best.reduceat(positions, offsets[:-1]), np.diff(offsets))]
        chosen[rows] = np.repeat(kept, np.diff(offsets))
        return chosen


@dataclass
class _FindRepeats(Lookup):
    by: tuple[str, ...]
    router: _Choose
    needs_positions: bool  # to cite a row by, if its origin is unknown

    def ask(self, chunk: Chunk) -> tuple[Chunk, pa.Table]:
        table, rows = chunk.table, np.arange(len(chunk))
        events = keyed_events("Dedup", table, self.by, self.router.order_by)
        chosen = self.router.chosen_rows(events)
        events = events.drop_columns(POSITION).append_column(_CHOSEN, pa.array(rows))
        for name, values in _citations(chunk).items() if self.needs_positions else ():
            events = events.append_column(name, pa.array(values))
        questions = as_questions(events.filter(chosen == rows))
        return chunk.with_table(table.append_column(_CHOSEN, pa.array(chosen))), questions

    def tell(self, chunk: Chunk, answers: pa.Table) -> Chunk:
        table = chunk.table.drop_columns(_CHOSEN)
        chosen, asked = column_of(chunk.table, _CHOSEN), column_of(answers, _CHOSEN)
        repeats = chosen != np.arange(len(chunk))
        repeats[asked] = column_of(answers, _REPEATS)
        for name in _cited_in(answers):
            cited = _citations(chunk)[name].copy()
            cited[asked] = column_of(answers, name)
            table = table.append_column(name, pa.array(cited[chosen]))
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


def _citations(chunk: Chunk) -> dict[str, Indices]:
    origins = np.full(len(chunk), -1) if chunk.origins is None else chunk.origins
    return {CITED_ORIGIN: origins, CITED_POSITION: chunk.start + np.arange(len(chunk))}


def _cited_in(table: pa.Table) -> list[str]:
    return [name for name in _CITED if name in table.schema.names]
