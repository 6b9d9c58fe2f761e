"""What is known of a data set while the pipeline is being built.

Facts let a step fail early and skip moving rows. Chunks carry all that a result depends on, so when a step of the
user's own loses the facts, the job costs more and gives the same rows.
"""

from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beam_tensor.arrow.conform import conform
from beam_tensor.arrow.sizes import fixed_row_bytes
from beam_tensor.chunks.chunk import UNNUMBERED, Chunk
from beam_tensor.chunks.cutting import Cut
from beam_tensor.errors import TensorError

_GUESSED_ROW_BYTES = 4096


class Positions(Enum):
    NONE = auto()  # plain tables, in no order
    PENDING = auto()  # in order, but not yet counted again since rows were added or dropped
    KNOWN = auto()


class HashedSide(NamedTuple):
    """One of the splits that a hash of the columns `by` made."""

    by: tuple[str, ...]
    seed: int
    name: str
    all_names: frozenset[str]


@dataclass(frozen=True)
class Facts:
    schema: pa.Schema | None = None
    rows: int | None = None
    size: float | None = None  # decoded bytes, estimated
    most_rows: int | None = None  # a bound, where `rows` is not known
    positions: Positions = Positions.KNOWN
    # Whether each chunk's numbering knows roughly how large rows are, and at most how many.
    measured: bool = False
    # Whether a step has made rows larger by more than the schema tells, so that `size` is only a guess.
    grown: bool = False
    batched: bool = False
    batch_size: int | None = None
    # Bucket's, if it made the batches.
    boundaries: tuple[int, ...] = ()
    max_cells: int | None = None
    # The cut that made the chunks, if a later stage may still refine it, and the grain that the chunks have.
    cut: Cut | None = None
    grain: int = 1
    # Whether a small input has been cut finely and shared among the workers.
    spread: bool = False
    # The names of the tables that have been fitted or loaded so far.
    fitted: tuple[str, ...] = ()
    # The fits that counted all rows without `fit_on="all"`, as errors call them, such as "Vocabulary of 'item'".
    fitted_on_all_rows: tuple[str, ...] = ()
    # The splits by hash that the rows come from.
    hashed_sides: frozenset[HashedSide] = frozenset()
    # Once a step has repeated rows: the columns that may differ between the copies of one row.
    varies_in_copies: frozenset[str] | None = None
    bounded: bool = True
    windowed: bool = False

    @property
    def has_order(self) -> bool:
        return self.positions is not Positions.NONE

    @property
    def is_finite(self) -> bool:
        """Whether the rows are one whole data set."""
        return self.bounded and not self.windowed

    @property
    def row_bytes(self) -> float:
        rows = self.row_limit
        mean = self.size / rows if self.size and rows else _GUESSED_ROW_BYTES
        return mean if self.schema is None else max(mean, fixed_row_bytes(self.schema))

    @property
    def row_limit(self) -> int | None:
        return self.most_rows if self.rows is None else self.rows

    def empty_chunk(self) -> Chunk | None:
        """Return a chunk of no rows, on which a step shows its errors and its schema before the job starts."""
        if self.schema is None:
            return None
        chunk = Chunk(conform(pa.table({}), self.schema), numbering=replace(UNNUMBERED, rows=self.rows or 0))
        return replace(chunk, batches=np.zeros(1, np.int64)) if self.batched else chunk


def require_unbatched(step: str, batched: bool) -> None:
    """Called with the facts when the pipeline is built, and with each chunk in case the facts were lost."""
    if batched:
        raise TensorError(
            f"{step} would reorder, add or drop rows that are already in batches. Put it before batching."
        )


def require_finite(step: str, facts: Facts) -> None:
    if not facts.bounded:
        raise TensorError(f"{step} needs the whole data set, but its input is unbounded. Run it in a batch job.")
    if facts.windowed:
        raise TensorError(
            f"{step} needs the whole data set, but its input is in windows. "
            "Put ToTables() and beam.WindowInto(GlobalWindows()) before it."
        )
