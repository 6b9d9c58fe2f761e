"""Dead letters that hold what their rows matched."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from beam_tensor.arguments import require_new_column
from beam_tensor.chunks.chunk import Chunk, Dropped

# Followed by the name of the column that was compared.
MATCHED = "matched_"


def with_matches(
    step: str, kept: Chunk, dropped: Chunk, column: str, matched: pa.ChunkedArray, reason: Callable[[Chunk], pa.Array]
) -> Chunk:
    """Replace the dead letters that `drop_rows` has just offered with `dropped`, and put `matched` after `column`."""
    table, name = dropped.table, MATCHED + column
    require_new_column(step, name, table.schema.names, "The dead letters need that name, so rename it with Select.")
    letters = dropped.with_table(table.add_column(table.schema.get_field_index(column) + 1, name, matched))
    return replace(kept, dropped=(*kept.dropped[:-1], Dropped(letters, np.arange(len(letters)), reason)))
