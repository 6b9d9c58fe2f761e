"""What every input format tells the planner."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

import pyarrow as pa

# Opens the file, memory-mapped if the argument is true and the store can.
Opener = Callable[[bool], pa.NativeFile]


class Block(NamedTuple):
    """A run of rows that a read can begin at: `skip` rows after the format's `locator`, such as a row group."""

    locator: int
    skip: int
    rows: int
    size: int  # decoded bytes, estimated


class Contents(NamedTuple):
    schema: pa.Schema  # of all the file's columns
    blocks: list[Block]  # with sizes for the wanted columns only


class InputFormat(Protocol):
    """A module that reads one format."""

    def survey(self, path: str, open: Opener, columns: Sequence[str] | None, block_bytes: int) -> Contents:
        """Describe a file, from its footer if it has one."""

    def read(
        self, path: str, open: Opener, schema: pa.Schema, locator: int, skip: int, rows: int, piece_bytes: int
    ) -> Iterator[pa.Table | pa.RecordBatch]:
        """Yield `rows` rows, from `skip` rows after `locator`, in pieces of about `piece_bytes`.

        A piece holds at least those of the schema's columns that the file has.
        """


def only_rows(pieces: Iterable[pa.Table | pa.RecordBatch], skip: int, rows: int) -> Iterator[pa.Table | pa.RecordBatch]:
    """Yield `rows` rows after the first `skip`, and ask for no piece beyond them."""
    for piece in pieces:
        skipped = min(skip, piece.num_rows)
        taken = min(piece.num_rows - skipped, rows)
        skip, rows = skip - skipped, rows - taken
        if taken:
            yield piece.slice(skipped, taken)
        if not rows:
            return
