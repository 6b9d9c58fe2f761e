"""Sharing the rows of the input files among workers."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from beam_tensor.chunks.cutting import Cut
from beam_tensor.storage.inputs.fragments import group_starts
from beam_tensor.storage.inputs.plan import InputFile

# Opening a file costs about as much as decoding this, so tiny files are still shared among workers.
_FILE_COST_BYTES = 32 << 10


class FileRows(NamedTuple):
    """Rows of one file: `rows` of them, from `skip` rows after `locator`. `first_row` counts from the file's start."""

    file_index: int
    file: InputFile
    locator: int
    skip: int
    rows: int
    first_row: int
    line: int = 0  # as in the fragment


class ReadTask(NamedTuple):
    """What one worker reads at a time: consecutive rows, the first at position `start`."""

    start: int
    parts: list[FileRows]


def read_tasks(files: Sequence[InputFile], cut: Cut) -> Iterator[ReadTask]:
    """Yield tasks of about a chunk each. They end where a fragment does, rounded up to the cut's grain."""
    fragments = []
    for index, file in enumerate(files):
        assert file.fragments is not None, f"{file.path} was not counted"
        first_rows = accumulate((fragment.rows for fragment in file.fragments), initial=0)
        fragments += [(index, *pair) for pair in zip(first_rows, file.fragments, strict=False)]
    starts = list(accumulate((fragment.rows for _, _, fragment in fragments), initial=0))
    costs = [fragment.cost + _FILE_COST_BYTES * (first_row == 0) for _, first_row, fragment in fragments]
    edges = {min(cut.round_up(starts[index]), starts[-1]) for index in group_starts(costs, cut.chunk_bytes)}
    at = 0
    for start, end in pairwise(sorted(edges | {0, starts[-1]})):
        parts: list[FileRows] = []
        position = start
        while position < end:
            index, first_row, fragment = fragments[at]
            skip, rows = position - starts[at], min(end, starts[at + 1]) - position
            if parts and parts[-1].file_index == index:
                parts[-1] = parts[-1]._replace(rows=parts[-1].rows + rows)
            else:
                file = files[index]._replace(fragments=[])
                place = fragment.locator, fragment.skip + skip
                parts.append(FileRows(index, file, *place, rows, first_row + skip, fragment.line))
            position += rows
            at += position == starts[at + 1]
        yield ReadTask(start, parts)
    if not starts[-1]:
        yield ReadTask(0, [])
