"""Reading a text file in runs of whole records, and naming the line at fault."""

import codecs
import math
import re
from bisect import bisect_left
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
import pyarrow as pa

from beam_tensor.arrow.casts import cast_column
from beam_tensor.arrow.limits import MAX_ROW_BYTES, format_bytes
from beam_tensor.arrow.ragged import Indices
from beam_tensor.errors import RowError, TensorError
from beam_tensor.storage.inputs.compression import codec_of, decompressed
from beam_tensor.storage.inputs.fragments import FileSource, Fragment, merge_fragments

# Parsing takes several times the memory of the text, and is no faster on more than this.
_MAX_RUN_BYTES = 2 << 20
PEEK_BYTES = 16 << 10

Result = TypeVar("Result")


class BadLine(Exception):
    """What is wrong with some line, and what mends it. The caller finds out which line."""

    # The index of the record that is likely to blame, if the parser has told.
    suspect: int | None = None

    def near(self, record: int) -> Self:
        self.suspect = record
        return self


class Run(NamedTuple):
    offset: int  # in the file's text, once decompressed and in UTF-8
    text: bytes
    line: int = 0  # how many lines end before it, if bad rows are to be named
    written: bytes | None = None  # as the file has it, if `text` has other lines


@dataclass
class TextFile:
    """A file in which each line is a record. A format whose records may span lines overrides how they are found."""

    file: FileSource
    encoding: str = "utf-8"

    line_end = re.compile(rb"\n")
    too_long = "Write one JSON object on each line."
    # Whether lines may end in a carriage return alone, as on old Macs.
    returns_end_lines = False

    @property
    def is_seekable(self) -> bool:
        return codec_of(self.file.path) is None and self.encoding == "utf-8"

    @property
    def is_splittable(self) -> bool:
        """Whether the rows can be counted from the middle of the file."""
        return self.is_seekable

    @cached_property
    def newline(self) -> bytes:
        if not self.returns_end_lines:
            return b"\n"
        with self.opened_at(0) as stream:
            start = stream.read(PEEK_BYTES)
            start += b"" if b"\n" in start else stream.read(_MAX_RUN_BYTES)
        return b"\r" if b"\r" in start[:-1] and b"\n" not in start else b"\n"

    def complete_bytes(self, text: bytes) -> int:
        """Return how much of a text, which starts with a record, is sure to be whole records."""
        return text.rfind(b"\n") + 1

    def record_starts(self, text: bytes) -> Sequence[int]:
        return [0, *(found.end() for found in self.line_end.finditer(text, 0, len(text) - 1))]

    def row_starts(self, text: bytes) -> Indices:
        """Return where the records start that make rows, whether good or bad."""
        raise NotImplementedError

    def damage_in(self, record: bytes, error: BadLine) -> str | None:
        """Say what is wrong if a bad record may stand for more than one row, and so cannot be dropped as one."""
        return None

    def runs(self, begin: int, size: int, end: int | None = None, line: int = 0) -> Generator[Run, None, None]:
        """Yield runs of about `size` bytes, or of one longer record. `line` is that of the first run."""
        size, offset, held = min(max(1, size), _MAX_RUN_BYTES), begin, b""
        content = self.file.content
        if content is not None and len(content) - begin < size and self.is_seekable:
            # Opening a stream would take most of the time that a small file needs.
            offset = len(codecs.BOM_UTF8) if begin == 0 and content.startswith(codecs.BOM_UTF8) else begin
            if held := content[offset:end]:
                yield Run(offset, held, line)
            return
        with self.opened_at(begin) as stream:
            left = math.inf if end is None else end - begin
            while more := stream.read(min(max(size, len(held) // 2), left)):
                left, held = left - len(more), held + more
                if offset == 0 and held.startswith(codecs.BOM_UTF8):
                    offset, held = len(codecs.BOM_UTF8), held.removeprefix(codecs.BOM_UTF8)
                if len(held) >= size and (complete := self.complete_bytes(held)):
                    yield (run := Run(offset, held[:complete], line))
                    offset, held, line = offset + complete, held[complete:], self.line_after(run)
                if len(held) > MAX_ROW_BYTES:
                    limit = format_bytes(MAX_ROW_BYTES)
                    raise TensorError(
                        f"Line {self.line_at(offset)} is longer than the limit of {limit}. {self.too_long}"
                    )
        if held:
            yield Run(offset, held, line)

    def line_after(self, run: Run) -> int:
        return run.line + (run.written or run.text).count(self.newline) if self.file.options.drops_bad_rows else 0

    def lines_at(self, run: Run, starts: Indices) -> Indices:
        """Return the lines, counted from 1, of some offsets in a run."""
        newlines = np.flatnonzero(np.frombuffer(run.written or run.text, np.uint8) == ord(self.newline))
        return run.line + 1 + np.searchsorted(newlines, starts)

    def line_start(self, offset: int) -> int:
        """Return the first start of a line at or after an offset, or the end of the file."""
        if not offset:
            return 0
        with self.opened_at(offset := offset - 1) as stream:
            while text := stream.read(PEEK_BYTES):
                if found := self.line_end.search(text):
                    return offset + found.end()
                offset += len(text)
        return offset

    def fragments(self, of_runs: Iterable[Fragment], fragment_bytes: int) -> list[Fragment]:
        return merge_fragments(of_runs, fragment_bytes if self.is_seekable else math.inf)

    def apply(self, action: Callable[[bytes], Result], run: Run) -> Result:
        """Apply `action` to a run. If it fails, blame the last record of the shortest start on which it does."""
        try:
            return action(run.text)
        except BadLine as error:
            starts, faults = self.record_starts(run.text), [error]

        def fails(end: int) -> bool:
            try:
                action(run.text[:end])
            except BadLine as error:
                faults.append(error)
                return True
            return False

        line = self.line_at(run.offset + int(starts[bisect_left(starts[1:], True, key=fails)]))
        raise TensorError(f"In line {line}, {faults[-1]}") from faults[-1]

    def line_at(self, offset: int) -> int:
        newlines = returns = 0
        with self.opened_at(0) as stream:
            while text := stream.read(min(offset, _MAX_RUN_BYTES)):
                newlines, returns, offset = (
                    newlines + text.count(b"\n"),
                    returns + text.count(b"\r"),
                    offset - len(text),
                )
        return 1 + (newlines or returns)

    @contextmanager
    def opened_at(self, offset: int) -> Iterator[Any]:
        with decompressed(self.file) as stream:
            if self.is_seekable:
                stream.seek(offset)
                yield stream
                return
            try:
                if self.encoding != "utf-8":
                    stream = pa.transcoding_input_stream(pa.input_stream(stream), self.encoding, "utf-8")
                while offset and (skipped := stream.read(min(offset, _MAX_RUN_BYTES))):
                    offset -= len(skipped)
                yield stream
            except UnicodeError as error:
                raise TensorError(f"It is not in {self.encoding}. Set `encoding` in `csv` to its own.") from error


def cast_cells(name: str, cells: pa.ChunkedArray, type: pa.DataType) -> pa.ChunkedArray:
    try:
        return cast_column(name, cells, type)
    except RowError as error:
        raise BadLine(f"c{error.problem[1:]}. {error.mend}").near(error.row) from error
