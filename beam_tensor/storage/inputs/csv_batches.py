"""Describing small CSV files in batches, since one call of the parser costs as much as thousands of rows do.

Each file's dialect and header are found on their own. The rows of files that agree on both are then parsed as one text.
If that fails, the files are described one by one, so that the error names the right file and line.
"""

from collections.abc import Hashable, Sequence
from contextlib import closing
from itertools import islice
from typing import NamedTuple

import pyarrow as pa

from beam_tensor.storage.inputs import csv
from beam_tensor.storage.inputs.csv_file import CsvFile
from beam_tensor.storage.inputs.formats import reading
from beam_tensor.storage.inputs.fragments import FileMetadata, FileSource, Fragment
from beam_tensor.storage.inputs.text import BadLine, Run

MAX_FILE_BYTES = 64 << 10


class SmallFile(NamedTuple):
    """A file whose rows wait to be parsed."""

    text: CsvFile
    body: Run
    rows: int


def prepare(file: FileSource, fragment_bytes: int) -> SmallFile | FileMetadata:
    """Read a file's header and count its rows. A file that cannot join a batch is described at once."""
    text = csv.with_dialect(file)
    header = text.header
    # Each file decides for itself whether the empty cells at the end of its header are columns.
    if header.names and not header.unnamed:
        line = text.line_at(header.end) - 1 if file.options.drops_bad_rows else 0
        with closing(text.runs(header.end, min(MAX_FILE_BYTES, fragment_bytes // 4), line=line)) as runs:
            first = list(islice(runs, 2))
        if len(first) == 1:
            records = text.records(first[0].text)
            # An open quote would take in the rows of the next file.
            if len(records.starts) and not records.ends_quoted:
                return SmallFile(text, first[0], len(records.starts))
    return csv.describe_text(text, fragment_bytes, map)


def describe(files: Sequence[SmallFile | FileMetadata], fragment_bytes: int) -> list[FileMetadata]:
    """Return the metadata of every file, in order."""
    found = list(files)
    batches: dict[Hashable, dict[int, SmallFile]] = {}
    for index, file in enumerate(files):
        if isinstance(file, SmallFile):
            header = file.text.header
            batches.setdefault((file.text.dialect, header.line, *header.names), {})[index] = file
    for batch in batches.values():
        for index, metadata in zip(batch, _together(list(batch.values())), strict=False):
            found[index] = metadata
    return [_alone(file, fragment_bytes) if isinstance(file, SmallFile) else file for file in found]


def _together(files: Sequence[SmallFile]) -> list[FileMetadata]:
    """Return the metadata of each file, or of none if any has a fault."""
    text, joined = files[0].text, b"\n".join(file.body.text for file in files)
    names, undeclared = text.header.names, csv.undeclared_names(text)
    try:
        if not undeclared:
            text.cells({}, joined)
            return [FileMetadata(csv.schema_of(names, {}), None, text.dialect)] * len(files)
        if text.file.options.drops_bad_rows:
            csv.check(text, joined)
        table = csv.wanted_cells(text, joined)
    except (BadLine, pa.ArrowInvalid):
        return []
    schema, size = csv.schema_of(names, csv.evidence_in(text, table, undeclared)), table.get_total_buffer_size()
    fragments = (
        Fragment(body.offset, 0, rows, size * len(body.text) // len(joined), body.line) for _, body, rows in files
    )
    return [FileMetadata(schema, [fragment], text.dialect) for fragment in fragments]


def _alone(file: SmallFile, fragment_bytes: int) -> FileMetadata:
    with reading(file.text.file.path):
        return csv.describe_text(file.text, fragment_bytes, map)
