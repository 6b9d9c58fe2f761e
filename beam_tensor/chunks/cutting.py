"""Where rows may be cut into chunks."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beam_tensor.arrow.limits import MAX_BATCH_BYTES, check_bytes
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.errors import TensorError

# A row's position, origin and size, and the order it is put in, which outweigh a short row itself.
ROW_OVERHEAD = 32


@dataclass(frozen=True)
class Cut:
    """Make chunks of about `chunk_bytes`, starting at multiples of `grain` rows."""

    chunk_bytes: int
    grain: int = 1
    # Only for a source whose rows are nearly empty until later steps add columns: the size that they will come to.
    row_bytes: float | None = None

    def refined(self, grain: int, row_bytes: float | None = None) -> "Cut":
        """Return the cut that also suits a later stage, which needs this grain and makes rows of this size."""
        largest = self.row_bytes and max(self.row_bytes, row_bytes or 0)
        return Cut(self.chunk_bytes, math.lcm(self.grain, grain), largest)

    def count_chunks(self, rows: int, size: float) -> int:
        return max(1, round((size + rows * ROW_OVERHEAD) / self.chunk_bytes))

    def round_up(self, rows: int) -> int:
        return -(-rows // self.grain) * self.grain

    def even_span(self, rows: int, row_bytes: float) -> int:
        """Return the rows per chunk that share out a whole data set evenly."""
        span = self.round_up(max(1, -(-rows // self.count_chunks(rows, rows * row_bytes))))
        check_uncut(min(self.grain, rows) * row_bytes)
        return span

    def split(self, chunk: Chunk, row_bytes: NDArray[Any]) -> Iterator[Chunk]:
        """Cut a chunk into even parts, given the bytes that each row has or is about to have."""
        parts = round((row_bytes.sum() + len(row_bytes) * ROW_OVERHEAD) / self.chunk_bytes)
        if parts <= 1:
            yield chunk
            return
        ends, allowed = np.concatenate([[0], np.cumsum(row_bytes + ROW_OVERHEAD)]), chunk.batches
        if allowed is None:
            allowed = np.concatenate([[0], np.arange(-chunk.offset % self.grain, len(chunk), self.grain), [len(chunk)]])
        check_uncut(np.diff(ends[allowed]).max())
        shares = np.linspace(0, ends[-1], min(parts, len(chunk)) + 1)[1:-1]
        edges = np.unique(np.concatenate([[0, len(chunk)], allowed[np.searchsorted(ends[allowed], shares)]]))
        for begin, end in pairwise(edges.tolist()):
            yield chunk.part(begin, end)


# For rows that are held in memory whole.
UNCUT = Cut(2**56)


def cut_too_late(step: str) -> TensorError:
    """The error for chunks that were made, and cached in a notebook say, before a step asked for its grain."""
    return TensorError(
        f"{step}: its input was cut before this step was added. Build the pipeline anew and run it whole."
    )


def check_uncut(size: float) -> None:
    """Refuse rows that must stay together and are too large for it."""
    check_bytes("One batch", size, MAX_BATCH_BYTES, "Use fewer rows in a batch or in `within`, or a shorter length.")
