"""What the planner and every input format tell each other."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, Protocol

import pyarrow as pa

from beam_tensor.chunks.cutting import ROW_OVERHEAD
from beam_tensor.storage.inputs.options import SOURCE_FILE, SOURCE_ROW, Findings, ReadOptions
from beam_tensor.storage.store import Store

# Like `map`, but on several threads, and only a few items ahead.
ParallelMap = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]


class FileSource(NamedTuple):
    """A file, and how to read it."""

    store: Store
    path: str
    options: ReadOptions
    partition_keys: tuple[str, ...] = ()
    layout: Any = None  # what `describe` found out about how the file is written
    content: bytes | None = None  # of a small file that is read several times over
    size: int = 0  # in the store
    line: int = 0  # for `read`: the `Fragment.line` of its locator

    def open(self) -> pa.NativeFile:
        return self.store.open(self.path) if self.content is None else pa.BufferReader(self.content)

    def declared_columns(self) -> pa.Schema | None:
        """Return the wanted columns if all of them have declared types, so that no row need be parsed to find them."""
        options = self.options
        added = (*self.partition_keys, *((SOURCE_FILE, SOURCE_ROW) if options.source_columns else ()))
        names = [name for name in options.columns or () if name not in added]
        is_declared = options.columns is not None and options.declared_names.issuperset(names)
        return pa.schema((name, pa.null()) for name in names) if is_declared else None


class Fragment(NamedTuple):
    """A run of rows that a read can begin at: `skip` rows after the format's `locator`, such as a row group."""

    locator: int
    skip: int
    rows: int
    size: int  # decoded bytes of the wanted columns, estimated
    line: int = 0  # how many lines of a text file end before the locator. They are counted only to name bad rows.

    @property
    def cost(self) -> int:
        return self.size + self.rows * ROW_OVERHEAD


class FileMetadata(NamedTuple):
    schema: pa.Schema  # columns that are not wanted may be of the null type
    fragments: list[Fragment] | None  # None leaves the rows of a text file to be counted by workers
    layout: Any = None  # such as a CSV dialect, which `count` and `read` get back


class Settled(NamedTuple):
    schemas: list[pa.Schema]
    findings: Findings


class Count(NamedTuple):
    """The rows that start in a range of a text file's bytes."""

    fragments: list[Fragment]
    keys: frozenset[str] | None = None  # the columns that occur, in a format without a header
    ends_quoted: bool = False
    lines: int = 0  # that end in the range, from whose start its fragments count theirs


class InputFormat(Protocol):
    """A module that reads one format."""

    def describe(self, file: FileSource, fragment_bytes: int, map: ParallelMap) -> FileMetadata:
        """Describe a file, from its footer if it has one."""

    def read(
        self, file: FileSource, schema: pa.Schema, locator: int, skip: int, rows: int, piece_bytes: int
    ) -> Iterator[pa.Table | pa.RecordBatch]:
        """Yield `rows` rows, from `skip` rows after `locator`, in pieces of about `piece_bytes`.

        A piece holds at least those of the schema's columns that the file has.
        """


class TextFormat(InputFormat, Protocol):
    """A format that stores neither types nor a count of rows."""

    def settle(self, schemas: Sequence[pa.Schema], options: ReadOptions) -> Settled:
        """Turn the schemas that `describe` gave for several files into the types that they would have in one."""

    def is_splittable(self, file: FileSource) -> bool: ...

    def count(self, file: FileSource, begin: int, end: int | None, fragment_bytes: int) -> Sequence[Count]:
        """Count the lines that start in a range of bytes. A second count holds if they start inside quotes."""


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


def merge_fragments(fragments: Iterable[Fragment], limit: float) -> list[Fragment]:
    """Join neighbours up to a cost of `limit`, and drop those without rows."""
    filled = [fragment for fragment in fragments if fragment.rows]
    edges = [*group_starts([fragment.cost for fragment in filled], limit), len(filled)]
    groups = (filled[begin:end] for begin, end in pairwise(edges))
    return [group[0]._replace(rows=sum(f.rows for f in group), size=sum(f.size for f in group)) for group in groups]


def group_starts(costs: Sequence[int], limit: float) -> Iterator[int]:
    """Yield the first index of each run of costs that together stay within the limit."""
    total = 0
    for index, cost in enumerate(costs):
        if index == 0 or total + cost > limit:
            yield index
            total = 0
        total += cost
