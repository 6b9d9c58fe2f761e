"""A large shard is made of blocks, each of which was first staged as a small shard of its own."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import pyarrow as pa


class Block(NamedTuple):
    """Rows of a shard that can be read alone: a row group of Parquet, or a record batch of Arrow."""

    number: int
    start: int  # its first row in the shard
    rows: int
    batches: int
    # Where it lies, in a format whose files do not say.
    first_byte: int = 0
    bytes: int = 0


class Piece(Protocol):
    """A staged shard that becomes a block. Its files are named by their suffixes."""

    @property
    def rows(self) -> int: ...

    def read(self, suffix: str) -> pa.Buffer:
        """Return a whole file, having checked that it is as it was written."""

    def read_range(self, suffix: str, start: int, size: int) -> pa.Buffer: ...


Pieces = Sequence[Piece]


def read_range(file: pa.NativeFile, start: int, size: int) -> pa.Buffer:
    """Return some bytes of a file. Those of a mapped file are not copied."""
    if not 0 <= start <= start + size <= file.size():
        raise pa.ArrowInvalid("it is cut short")
    file.seek(start)
    return file.read_buffer(size)
