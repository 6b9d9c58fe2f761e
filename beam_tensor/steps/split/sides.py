"""Keeping the rows of one split, once each row has been given its side: the index of its split."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from beam_tensor.arguments import require_new_column
from beam_tensor.arrow.ragged import Indices
from beam_tensor.chunks import marks
from beam_tensor.chunks.accounting import remove_rows
from beam_tensor.chunks.chunk import PRIVATE, Chunk
from beam_tensor.chunks.tally import Fate
from beam_tensor.steps.keys import column_of, without_filler
from beam_tensor.steps.step import RowStage

SIDE = f"{PRIVATE}side"
# Has bit i set if the row's key has an event on side i. Without this column, every key counts as having one.
KEY_SIDES = f"{PRIVATE}key_sides"
MOST_SIDES = 64


def with_sides(chunk: Chunk, sides: Indices) -> Chunk:
    return chunk.with_table(chunk.table.append_column(SIDE, pa.array(sides.astype(np.int8))))


@dataclass
class KeepSide(RowStage):
    """With a `scored_column`, rows of earlier sides stay too, as context."""

    side: int
    scored_column: str | None
    keeps_rows = False
    bounded_growth = True

    def __call__(self, chunk: Chunk, /) -> Chunk:
        table, sides = chunk.table, column_of(chunk.table, SIDE)
        stays = sides == self.side
        if self.scored_column is not None:
            require_new_column("Split", self.scored_column, table.schema.names, "Set `scored_column` to another name.")
            field = pa.field(self.scored_column, pa.bool_(), metadata={marks.SCORED: "true"} if self.side else None)
            table = table.append_column(field, pa.array(stays))
            stays = sides <= self.side
            if KEY_SIDES in table.schema.names:
                stays &= (column_of(table, KEY_SIDES) & np.uint64(1 << self.side)) != 0
        table = table.drop_columns([name for name in (SIDE, KEY_SIDES) if name in table.schema.names])
        return remove_rows(chunk.with_table(table), ~stays, Fate.IN_OTHER_SPLITS)


class DropFiller(RowStage):
    """The filler rows of an earlier output have made-up keys and times, and must not be counted."""

    keeps_rows = False
    bounded_growth = True

    def __call__(self, chunk: Chunk, /) -> Chunk:
        return without_filler(chunk)
