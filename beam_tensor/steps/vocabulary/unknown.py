"""The policies for values that a vocabulary lacks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from beam_tensor.chunks.accounting import Mask, drop_rows
from beam_tensor.chunks.cells import Cells
from beam_tensor.chunks.chunk import PRIVATE, Chunk
from beam_tensor.errors import RowError, TensorError
from beam_tensor.steps.step import RowStage
from beam_tensor.steps.vocabulary.table import UNKNOWN_ID


def refuse_unknown(cells: Cells, ids: NDArray[np.int32]) -> None:
    if len(unknown := np.flatnonzero(ids == UNKNOWN_ID)):
        value = repr(cells.items[unknown[0]].as_py())[:80]
        raise RowError(
            cells.row_of_value(unknown[0]),
            f"Vocabulary: column {cells.field.name!r} has the unknown value {value}",
            f"Set `unknown` to keep{'' if cells.lists else ' or drop'}.",
        )


def require_scalar(cells: Cells) -> None:
    if cells.lists:
        raise TensorError(
            f"Vocabulary: `unknown: drop` drops rows, and column {cells.field.name!r} holds lists. "
            "Put Vocabulary before Group, or set `unknown` to keep."
        )


def drop_unknown(chunk: Chunk, encoded: pa.Table, unknown: Mask, columns: Sequence[str]) -> Chunk:
    """Keep the other rows of `encoded`. Dead letters come from `chunk`, so they have the values and not the ids."""
    kept = drop_rows(chunk.with_table(encoded), unknown, f"Vocabulary: unknown value in {', '.join(columns)}")
    return replace(kept, dropped=(*kept.dropped[:-1], kept.dropped[-1]._replace(chunk=chunk)))


def ids_beside(column: str) -> str:
    return f"{PRIVATE}ids.{column}"


@dataclass
class DropUnknown(RowStage):
    """Follows several vocabularies that have put their ids beside the values, so that dead letters have values."""

    columns: tuple[str, ...]
    keeps_rows = False
    bounded_growth = True

    def __call__(self, chunk: Chunk) -> Chunk:
        table, unknown = chunk.table, np.zeros(len(chunk), bool)
        for name in self.columns:
            field, ids = table.field(ids_beside(name)), table.column(ids_beside(name))
            table = table.drop_columns(field.name)
            table = table.set_column(table.schema.get_field_index(name), field.with_name(name), ids)
            unknown |= ids.to_numpy() == UNKNOWN_ID
        return drop_unknown(chunk, table, unknown, self.columns)
