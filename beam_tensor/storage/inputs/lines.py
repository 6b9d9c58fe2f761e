"""Reading plain text, with a row for each line. A blank line is an empty text."""

import codecs
import re
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_tensor.arrow.ragged import Indices
from beam_tensor.errors import TensorError
from beam_tensor.storage.inputs.bad_rows import Fault, find_faults, with_faults, with_gaps
from beam_tensor.storage.inputs.fragments import (
    Count,
    FileMetadata,
    FileSource,
    Fragment,
    ParallelMap,
    Settled,
    only_rows,
)
from beam_tensor.storage.inputs.options import Findings, ReadOptions
from beam_tensor.storage.inputs.text import BadLine, Run, TextFile

SCHEMA = pa.schema({"text": pa.string()})
NOT_UTF8 = "the text is not UTF-8. Save the file as UTF-8."


class _Lines(TextFile):
    too_long = "To have a row for each file, set `format` to documents."
    returns_end_lines = True

    @property
    def line_end(self) -> re.Pattern[bytes]:  # type: ignore[override]
        return re.compile(self.newline)

    def complete_bytes(self, text: bytes) -> int:
        return text.rfind(self.newline) + 1

    def row_starts(self, text: bytes) -> Indices:
        return np.append(0, np.flatnonzero(np.frombuffer(text, np.uint8)[:-1] == ord(self.newline)) + 1)


def settle(schemas: Sequence[pa.Schema], options: ReadOptions) -> Settled:
    return Settled(list(schemas), Findings())


def is_splittable(file: FileSource) -> bool:
    return _Lines(file).is_splittable


def describe(file: FileSource, fragment_bytes: int, map: ParallelMap) -> FileMetadata:
    with _Lines(file).opened_at(0) as stream:
        # Its lines of Latin letters would pass for UTF-8.
        if stream.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
            raise TensorError("It is in UTF-16. Save it as UTF-8.")
    return FileMetadata(SCHEMA, None)


def count(file: FileSource, begin: int, end: int | None, fragment_bytes: int) -> Sequence[Count]:
    text, fragments, lines = _Lines(file), [], 0
    for run in text.runs(text.line_start(begin), fragment_bytes // 4, None if end is None else text.line_start(end)):
        fragments.append(Fragment(run.offset, 0, len(text.row_starts(run.text)), len(run.text), run.line))
        lines = text.line_after(run)
    return [Count(text.fragments(fragments, fragment_bytes), lines=lines)]


def read(
    file: FileSource, schema: pa.Schema, locator: int, skip: int, rows: int, piece_bytes: int
) -> Iterator[pa.Table]:
    text = _Lines(file)
    return only_rows(map(partial(_piece, text), text.runs(locator, piece_bytes, line=file.line)), skip, rows)


def _piece(file: _Lines, run: Run) -> pa.Table:
    if not file.file.options.drops_bad_rows:
        return file.apply(lambda text: _as_text(_split(file, text)), run)
    lines = _split(file, run.text)

    def fault_in(begin: int, end: int) -> Fault | None:
        try:
            _as_text(lines[begin:end])
        except BadLine as error:
            return Fault(str(error))
        return None

    faults = find_faults(len(lines), fault_in)
    good = _as_text(lines.take(np.setdiff1d(np.arange(len(lines)), list(faults))) if faults else lines)
    records, numbers = {row: lines[row].as_py() for row in faults}, run.line + 1 + np.arange(len(lines))
    return with_faults(with_gaps(good, len(lines), list(faults)), faults, records, numbers)


def _split(file: _Lines, text: bytes) -> pa.Array:
    text = (text.replace(b"\r\n", b"\n") if file.newline == b"\n" else text).removesuffix(file.newline)
    return pc.split_pattern(pa.array([text], pa.binary()), file.newline).flatten()


def _as_text(lines: pa.Array) -> pa.Table:
    try:
        return pa.table([lines.cast(pa.string())], schema=SCHEMA)
    except pa.ArrowInvalid as error:
        raise BadLine(NOT_UTF8) from error
