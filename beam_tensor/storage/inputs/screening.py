"""Telling the records of a text file that can be read from those that cannot, for `bad_rows="drop"`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from beam_tensor.arrow.ragged import Indices
from beam_tensor.errors import TensorError
from beam_tensor.storage.inputs.bad_rows import Fault, find_faults, with_faults, with_gaps
from beam_tensor.storage.inputs.text import BadLine, Run, TextFile

# Raises `BadLine` for some records if, and only if, it would for one of them alone.
Check = Callable[[bytes], object]


@dataclass(frozen=True)
class Screened:
    file: TextFile
    run: Run
    edges: Indices  # where each record starts, and where the last one ends
    faults: dict[int, str]

    @property
    def good(self) -> Run:
        """The run with blanks in place of its bad records, so that an error in another still names the right line."""
        if not self.faults:
            return self.run
        text = bytearray(self.run.text)
        for row in self.faults:
            begin, end = self.edges[row : row + 2]
            text[begin:end] = b"\n" * (end - begin)
        return self.run._replace(text=bytes(text))

    def parsed(self, parse: Callable[[bytes], pa.Table]) -> pa.Table:
        """Return a row for each record, good or bad."""
        table = with_gaps(self.file.apply(parse, self.good), len(self.edges) - 1, list(self.faults))
        records = {row: self.run.text[self.edges[row] : self.edges[row + 1]].rstrip(b"\r\n") for row in self.faults}
        return with_faults(table, self.faults, records, self.file.lines_at(self.run, self.edges[:-1]))


def screen(file: TextFile, check: Check, run: Run) -> Screened:
    edges = np.append(file.row_starts(run.text), len(run.text)).astype(np.int64)

    def fault_in(begin: int, end: int) -> Fault | None:
        text = run.text[edges[begin] : edges[end]]
        try:
            check(text)
        except BadLine as error:
            if end - begin == 1 and (damage := file.damage_in(text, error)):
                raise TensorError(f"In line {file.line_at(run.offset + int(edges[begin]))}, {damage}") from error
            return Fault(str(error), error.suspect)
        return None

    return Screened(file, run, edges, find_faults(len(edges) - 1, fault_in))


def read_runs(
    file: TextFile, check: Check, parse: Callable[[bytes], pa.Table], locator: int, run_bytes: int
) -> Iterator[pa.Table]:
    """Parse the records from `locator` on, under either policy."""
    for run in file.runs(locator, run_bytes, line=file.file.line):
        yield screen(file, check, run).parsed(parse) if file.file.options.drops_bad_rows else file.apply(parse, run)


def good_part(file: TextFile, check: Check, run: Run) -> tuple[Run, int]:
    """Return what a run has to say of the columns' types, and how many bad rows were left out of that."""
    if not file.file.options.drops_bad_rows:
        return run, 0
    screened = screen(file, check, run)
    return screened.good, len(screened.faults)
