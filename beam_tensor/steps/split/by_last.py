"""Holding out the last events of each key. Rows wait in their chunks, and only hashes and times travel.

A chunk asks about no more of a key's events than are held out, and one more, which shows that the key is long enough.
So a key costs little however many events it has.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from beam_tensor.arrow.ragged import Indices
from beam_tensor.chunks.accounting import Mask
from beam_tensor.chunks.chunk import PRIVATE, Chunk
from beam_tensor.steps.by_key import ByKey, as_questions, keyed_events
from beam_tensor.steps.group.order import sort_events
from beam_tensor.steps.keys import HIGH, LOW, column_of
from beam_tensor.steps.place import POSITION
from beam_tensor.steps.split.sides import KEY_SIDES, SIDE, with_sides
from beam_tensor.steps.step import Lookup

_ROW = f"{PRIVATE}row"
# The answer for the events of a key that is too short to hold any out.
_TOO_SHORT = -1


@dataclass
class CountFromEnd(ByKey):
    order_by: tuple[str, ...]
    # How many events each side after the first gets, in the order of time.
    counts: tuple[int, ...]

    def answer(self, questions: pa.Table) -> tuple[pa.Table, Mask]:
        later, total = self.count_events(questions)
        sides = len(self.counts) - np.searchsorted(np.cumsum(self.counts[::-1]), later, side="right")
        sides[total <= sum(self.counts)] = _TOO_SHORT
        answers = questions.drop_columns([HIGH, LOW, *self.order_by])
        return answers.append_column(SIDE, pa.array(sides.astype(np.int8))), sides != 0

    def count_events(self, events: pa.Table) -> tuple[Indices, Indices]:
        """Return for each event how many of its key's come after it, and how many its key has."""
        rows, offsets = sort_events(events, self.order_by)
        lengths, (later, total) = np.diff(offsets), np.empty((2, len(rows)), np.int64)
        later[rows] = np.repeat(offsets[1:] - 1, lengths) - np.arange(len(rows))
        total[rows] = np.repeat(lengths, lengths)
        return later, total


@dataclass
class FindLast(Lookup):
    by: tuple[str, ...]
    router: CountFromEnd

    def ask(self, chunk: Chunk) -> tuple[Chunk, pa.Table]:
        events = keyed_events("Split", chunk.table, self.by, self.router.order_by)
        asked = np.flatnonzero(self.router.count_events(events)[0] <= sum(self.router.counts))
        return chunk, as_questions(events.drop_columns(POSITION).take(asked).append_column(_ROW, pa.array(asked)))

    def tell(self, chunk: Chunk, answers: pa.Table) -> Chunk:
        sides = np.zeros(len(chunk), np.int8)
        sides[column_of(answers, _ROW)] = column_of(answers, SIDE)
        key_sides = np.where(sides == _TOO_SHORT, np.uint64(1), ~np.uint64(0))
        chunk = chunk.with_table(chunk.table.append_column(KEY_SIDES, pa.array(key_sides)))
        return with_sides(chunk, np.maximum(sides, 0))
