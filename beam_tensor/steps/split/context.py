"""Finding the splits in which each key has events, since only those need its earlier events as context."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from beam_tensor.arrow.ragged import Indices
from beam_tensor.chunks.accounting import Mask
from beam_tensor.chunks.chunk import PRIVATE, Chunk
from beam_tensor.kernels.hashing import Words
from beam_tensor.steps.by_key import ByKey, as_questions, keyed_events
from beam_tensor.steps.keys import HIGH, LOW, column_of, sort_by_key
from beam_tensor.steps.split.sides import KEY_SIDES, SIDE
from beam_tensor.steps.step import Lookup

# The first row of its chunk that has a row's key, which asks for them all.
_FIRST = f"{PRIVATE}first"


class _JoinSides(ByKey):
    def answer(self, questions: pa.Table) -> tuple[pa.Table, Mask]:
        known = column_of(questions, KEY_SIDES)
        _, joined = _by_key(questions, known)
        answers = questions.drop_columns([HIGH, LOW, KEY_SIDES]).append_column(KEY_SIDES, pa.array(joined))
        return answers, joined != known


@dataclass
class FindKeySides(Lookup):
    by: tuple[str, ...]
    router = _JoinSides()

    def ask(self, chunk: Chunk) -> tuple[Chunk, pa.Table]:
        keys = keyed_events("Split", chunk.table, self.by, ()).select([HIGH, LOW])
        firsts, sides = _by_key(keys, np.uint64(1) << column_of(chunk.table, SIDE).astype(np.uint64))
        waiting = chunk.table
        for name, values in {_FIRST: pa.array(firsts), KEY_SIDES: pa.array(sides)}.items():
            waiting, keys = waiting.append_column(name, values), keys.append_column(name, values)
        return chunk.with_table(waiting), as_questions(keys.filter(firsts == np.arange(len(chunk))))

    def tell(self, chunk: Chunk, answers: pa.Table) -> Chunk:
        table, sides = chunk.table, column_of(chunk.table, KEY_SIDES).copy()
        sides[column_of(answers, _FIRST)] = column_of(answers, KEY_SIDES)
        told = pa.array(sides[column_of(table, _FIRST)])
        return chunk.with_table(table.drop_columns([_FIRST, KEY_SIDES]).append_column(KEY_SIDES, told))


def _by_key(keys: pa.Table, sides: Words) -> tuple[Indices, Words]:
    """Return for each row the first one with its key, and the sides of all those rows together."""
    rows, offsets = sort_by_key(column_of(keys, HIGH), column_of(keys, LOW))
    lengths, firsts, joined = np.diff(offsets), np.empty(len(rows), np.int64), np.empty(len(rows), np.uint64)
    firsts[rows] = np.repeat(rows[offsets[:-1]], lengths)
    joined[rows] = np.repeat(np.bitwise_or.reduceat(sides[rows], offsets[:-1]), lengths)
    return firsts, joined
