"""Finding the earlier rows that a row may be like. Rows that have a band's key in common make a bucket.

A row's candidates are the first rows of its buckets. So a chunk asks about each key only once, and a million rows that
are alike cost no more than a million that are not.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from beam_tensor.arrow.ragged import combined, from_bytes
from beam_tensor.arrow.value_index import ValueIndex
from beam_tensor.chunks.chunk import PRIVATE, Chunk
from beam_tensor.steps.keys import column_of
from beam_tensor.steps.partitioning import receivers_by_hash
from beam_tensor.steps.step import Lookup, Routed, Router, Routing, Totals

# What `FindCandidates` takes: the key of each band.
BANDS = f"{PRIVATE}bands"
# What it gives: a number that rises with the rows, that of each band's candidate or -1, and whether the row may be one.
ORDINAL, CANDIDATES, IS_CANDIDATE = (f"{PRIVATE}{name}" for name in ("ordinal", "candidates", "is_candidate"))
# A cell is one band of one row, counted through the chunk.
_ROW, _CELL, _KEY, _FIRST = (f"{PRIVATE}{name}" for name in ("row", "cell", "key", "first"))
_QUESTION_BYTES = 32


def as_column(matrix: np.ndarray) -> pa.Array:
    """Return each row of a matrix as one value, which no step takes for a list of items."""
    return from_bytes(matrix, pa.binary(matrix.shape[1] * matrix.itemsize))


def matrix_of(table: pa.Table, name: str, dtype: DTypeLike) -> np.ndarray:
    values = combined(table.column(name))
    width = values.type.byte_width
    data = np.frombuffer(values.buffers()[1] or b"", np.uint8)[values.offset * width :][: len(values) * width]
    data.flags.writeable = False  # or a kernel would be compiled for both kinds of buffer
    return data.view(dtype).reshape(len(values), width // np.dtype(dtype).itemsize)


@dataclass
class _FindFirsts(Router):
    """Gives each cell that is asked about the first row of its bucket, if other chunks have rows there too."""

    bands: int
    keeps_rows = needs_consecutive_positions = False
    adds_rows = True

    def plan(self, totals: Totals) -> Routing:
        cells = totals.rows * self.bands
        count = totals.cut.count_chunks(cells, cells * _QUESTION_BYTES)
        return Routing(count, count)

    def route(self, chunk: Chunk, count: int, answer: None) -> Iterator[Routed]:
        keys = matrix_of(chunk.table, BANDS, np.uint64)
        rows, bands = np.nonzero(keys)
        asked, table = keys[rows, bands], chunk.table.drop_columns(BANDS).take(rows)
        cells = column_of(table, _ROW) * self.bands + bands
        for name, values in {_KEY: asked, _CELL: cells, ORDINAL: chunk.start + rows}.items():
            table = table.append_column(name, pa.array(values))
        yield Routed(chunk.with_new_rows(table.drop_columns(_ROW)), receivers_by_hash(asked, count))

    def assemble(self, chunk: Chunk, receiver: int, count: int) -> Chunk:
        table = chunk.table
        buckets, ordinals = ValueIndex(combined(table.column(_KEY))).firsts, column_of(table, ORDINAL)
        firsts = ordinals.copy()
        np.minimum.at(firsts, buckets, ordinals)
        # Cell 0 is always answered, which tells a chunk its ordinals.
        answered = np.flatnonzero((np.bincount(buckets)[buckets] > 1) | (column_of(table, _CELL) == 0))
        answers = table.drop_columns(_KEY).take(answered)
        return chunk.with_new_rows(answers.append_column(_FIRST, pa.array(firsts[buckets[answered]])))


class FindCandidates(Lookup):
    def __init__(self, bands: int) -> None:
        self.router = _FindFirsts(bands)

    def ask(self, chunk: Chunk) -> tuple[Chunk, pa.Table]:
        keys = matrix_of(chunk.table, BANDS, np.uint64)
        firsts = ValueIndex(pa.array(keys.ravel())).firsts.reshape(keys.shape)
        asked = keys * (firsts == np.arange(keys.size).reshape(keys.shape))
        waiting = chunk.table.drop_columns(BANDS).append_column(_FIRST, as_column(firsts))
        return chunk.with_table(waiting), pa.table({BANDS: as_column(asked), _ROW: np.arange(len(chunk))})

    def tell(self, chunk: Chunk, answers: pa.Table) -> Chunk:
        first_cells, cells = matrix_of(chunk.table, _FIRST, np.int32), column_of(answers, _CELL)
        bands, rows = first_cells.shape[1], np.arange(len(chunk))
        ordinals = rows + column_of(answers, ORDINAL)[cells == 0].sum()
        firsts = np.repeat(ordinals, bands)
        firsts[cells] = column_of(answers, _FIRST)
        candidates = firsts[first_cells]
        candidates[candidates == ordinals[:, None]] = -1

        is_candidate, first_rows = np.zeros(len(chunk), bool), first_cells // bands
        is_candidate[first_rows[first_rows != rows[:, None]]] = True
        is_candidate[cells[firsts[cells] == ordinals[cells // bands]] // bands] = True
        table = chunk.table.drop_columns(_FIRST).append_column(CANDIDATES, as_column(candidates))
        table = table.append_column(ORDINAL, pa.array(ordinals))
        return chunk.with_table(table.append_column(IS_CANDIDATE, pa.array(is_candidate)))
