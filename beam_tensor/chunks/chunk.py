"""The element that passes between steps: a run of rows that knows its place in the whole."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from beam_tensor.arrow.ragged import Indices
from beam_tensor.arrow.take import take_rows
from beam_tensor.chunks.coverage import Extent
from beam_tensor.chunks.tally import Tally
from beam_tensor.errors import TensorError

# An origin holds the index of a row's input file above this many bits of its row number there. -1 is unknown.
ORIGIN_ROW_BITS = 40
# Columns that a step adds for its own later stages have names that start so. Dead letters leave them out.
PRIVATE = "beam_tensor."
# The reason of a dead letter that has these columns ends with the name of the other row that they point to.
CITED_ORIGIN, CITED_POSITION = f"{PRIVATE}cited.origin", f"{PRIVATE}cited.position"
# The column in which a chunk's `times` travel when its rows go on as a table.
EVENT_TIME = f"{PRIVATE}event_time"


class Source(NamedTuple):
    """What a reader was given, which is enough to find a file's name again from its index."""

    paths: tuple[str, ...]
    format: str | None
    files: int
    name: str = ""  # what `Concat` calls its rows


@dataclass(frozen=True)
class Numbering:
    """What all chunks of one data set share."""

    id: str
    rows: int
    row_bytes: float  # an estimate of the mean, from which an exchange sizes its chunks
    seeds: tuple[dict[str, Any], ...] = ()
    sources: tuple[Source, ...] = ()


# Plain tables pass through the steps that need no positions under this numbering.
UNNUMBERED = Numbering(id="", rows=0, row_bytes=0)
# The id of the numbering in each pane of a window.
PANE = "pane"


class Dropped(NamedTuple):
    """Rows that a step has just dropped. They are copied out of `chunk` only if dead letters were asked for."""

    chunk: "Chunk"
    rows: Indices
    reason: "str | Callable[[Chunk], pa.Array]"


@dataclass(frozen=True, eq=False)
class Chunk:
    """Consecutive rows of a data set: `table` holds them, and `start` is the position of the first.

    Once the rows are batched, `batches` holds the offsets of the batches in `table`, from 0 to its length.
    The other attributes are the package's own bookkeeping.
    """

    table: pa.Table
    offset: int = 0  # `start`, or while positions are pending what that was
    numbering: Numbering = UNNUMBERED
    batches: Indices | None = None
    origins: Indices | None = None
    # Counts travel with the rows, because Beam's metrics count retried work twice on some runners.
    tally: Tally = field(default_factory=Counter)
    # Set while positions are pending, since a step added or dropped rows: the old ones that these rows stand in for.
    replaces: Extent | None = None
    # Which rows have been truncated, so that the report counts each once.
    truncated: NDArray[np.bool_] | None = None
    # The real items in each row of the padded columns whose lengths or segments are no longer in the table.
    lengths: Mapping[str, Indices] = field(default_factory=dict)
    dropped: tuple[Dropped, ...] = ()
    # Each row's event time in microseconds, unless all have the time of the element that this chunk is.
    times: Indices | None = None

    def __len__(self) -> int:
        return int(self.table.num_rows)

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickled Arrow slice carries all of its parent; IPC carries only the slice.
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, self.table.schema) as writer:
            writer.write_table(self.table)
        return _from_ipc, (sink.getvalue(), {name: value for name, value in vars(self).items() if name != "table"})

    @property
    def start(self) -> int:
        if self.replaces:
            raise TensorError(
                "A chunk has no `start` after a step that adds or drops rows, until they are counted again. "
                "Put Number() before the step of yours that reads it."
            )
        return self.offset

    @property
    def extent(self) -> Extent:
        return self.replaces or Extent(self.offset, len(self), self.numbering.rows, self.numbering.id)

    def spans(self) -> Iterator[tuple[int, int]]:
        """Yield the bounds of each batch, or of the whole chunk if it has none."""
        return pairwise([0, len(self)] if self.batches is None else self.batches.tolist())

    def with_table(self, table: pa.Table, tally: Tally | None = None) -> "Chunk":
        """Return the same rows with other columns, and further counts."""
        return replace(self, table=table, tally=self.tally + tally if tally else self.tally)

    def with_counts(self, tally: Tally) -> "Chunk":
        return self.with_table(self.table, tally)

    def with_new_rows(self, table: pa.Table, tally: Tally | None = None) -> "Chunk":
        """Return rows that cannot be traced to this chunk's one by one, as after joining several."""
        return replace(self.with_table(table, tally), origins=None, truncated=None, lengths={}, times=None)

    def with_rows(self, table: pa.Table, rows: Indices | slice) -> "Chunk":
        """Return `table`, whose rows were made from the given ones of this chunk."""
        return replace(
            self,
            table=table,
            origins=None if self.origins is None else self.origins[rows],
            truncated=None if self.truncated is None else self.truncated[rows],
            lengths={name: lengths[rows] for name, lengths in self.lengths.items()},
            times=None if self.times is None else self.times[rows],
        )

    def take(self, rows: Indices) -> "Chunk":
        """Return the given rows in that order. It is for the caller to count those that are left out or repeated."""
        return self.with_rows(take_rows(self.table, rows), rows)

    def part(self, begin: int, end: int) -> "Chunk":
        """Return the rows from `begin` to `end`, which must not cut a batch. The first part keeps the tally."""
        batches = self.batches
        return replace(
            self.with_rows(self.table.slice(begin, end - begin), slice(begin, end)),
            offset=self.offset + begin,
            batches=None if batches is None else batches[(begin <= batches) & (batches <= end)] - begin,
            replaces=self.replaces and (self.replaces.share(begin, end, len(self)) if len(self) else self.replaces),
            tally=self.tally if begin == 0 else Counter(),
            dropped=self.dropped if begin == 0 else (),
        )

    def by_time(self) -> Iterator[tuple["Chunk", int | None]]:
        """Yield the rows of each event time, with that time. None stands for the time of the element."""
        if self.times is None or not len(self):
            yield self, None
            return
        order = np.argsort(self.times, kind="stable")
        times, firsts = np.unique(self.times[order], return_index=True)
        rows = self.take(order)
        for time, (begin, end) in zip(times.tolist(), pairwise([*firsts.tolist(), len(self)]), strict=True):
            yield rows.part(begin, end), time


def _from_ipc(stream: pa.Buffer, rest: dict[str, Any]) -> Chunk:
    return Chunk(pa.ipc.open_stream(stream).read_all(), **rest)
