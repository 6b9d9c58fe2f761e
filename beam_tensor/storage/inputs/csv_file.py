"""The records of a CSV file, its header, and its cells as Arrow's reader splits them."""

import codecs
import re
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from beam_tensor.arrow.ragged import Indices, allocate
from beam_tensor.kernels.csv_text import find_records, standardise
from beam_tensor.storage.inputs.compression import suffix_of
from beam_tensor.storage.inputs.csv_dialect import DELIMITERS, SAMPLE_BYTES, Dialect, find_dialect, lines_end
from beam_tensor.storage.inputs.fragments import FileSource
from beam_tensor.storage.inputs.options import USUAL_QUOTE, CsvOptions
from beam_tensor.storage.inputs.text import PEEK_BYTES, BadLine, Run, TextFile

_CELL_COUNT = re.compile(r"Expected (\d+) columns, got (\d+)")
_ROW = re.compile(r"Row #(\d+)")
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_NOT_UTF8 = "the text is not UTF-8. Set `encoding` in `csv`, such as cp1252 or utf-16."
_QUOTES = (
    "Write a quote inside quotes twice, or set `escape` in `csv` to the character before it. "
    "If quotes are plain text here, set `quote` in `csv` to null."
)
_TITLE = "If lines stand above the header, set `skip_rows` in `csv` to their number"


class _QuoteFault(BadLine):
    pass


class Header(NamedTuple):
    names: list[str]
    end: int
    line: bytes = b""  # as written, if the file has one
    unnamed: int = 0  # how many of the last cells are empty


class Records(NamedTuple):
    starts: np.ndarray
    ends_quoted: bool
    has_stray_quote: bool
    has_blank_line: bool


class CsvLines(TextFile):
    """A CSV file in runs of whole lines, which may begin or end inside quotes."""

    line_end = re.compile(rb"[\r\n]")
    returns_end_lines = True
    too_long = f"A quote may be left open. {_QUOTES}"

    def __init__(self, file: FileSource) -> None:
        self.options = file.options.csv or CsvOptions()
        super().__init__(file, self.options.encoding)

    def complete_bytes(self, text: bytes) -> int:
        return text.rfind(b"\n") + 1 or text.rfind(b"\r", 0, -1) + 1

    def find_dialect(self) -> Dialect:
        is_tsv = self.file.options.format == "tsv" or suffix_of(self.file.path) == ".tsv"
        start = self._after_skipped_lines()
        with closing(self.runs(start, SAMPLE_BYTES)) as runs:
            start, sample, *_ = next(runs, Run(start, b""))
            if len(sample) < SAMPLE_BYTES // 2:  # the first row may be long
                sample += next(runs, Run(0, b"")).text
        return find_dialect(sample, start, self.options, "\t" if is_tsv else ",")

    def _after_skipped_lines(self) -> int:
        left, offset = self.options.skip_rows or 0, 0
        for run in self.runs(0, PEEK_BYTES) if left else ():
            offset, left = run.offset + lines_end(run.text, left), left - len(run.text.splitlines())
            if left <= 0:
                break
        return offset


class CsvFile(CsvLines):
    """A CSV file in runs of whole records."""

    def __init__(self, file: FileSource) -> None:
        super().__init__(file)
        self.dialect: Dialect = file.layout
        self._quote = ord(self.dialect.quote) if self.dialect.quote else -1

    def complete_bytes(self, text: bytes) -> int:
        return int(self.records(text).starts[-1]) if self.has_quotes(text) else super().complete_bytes(text)

    def has_quotes(self, text: bytes) -> bool:
        return self.dialect.quote is not None and self._quote in text

    def records(self, text: bytes, quoted: bool = False) -> Records:
        starts, facts = allocate((len(text) // 2 + 1,), np.int32), _bytes(self.dialect.facts(text))
        count, *rest = find_records(facts, self.dialect.separator[0], self._quote, self.dialect.spaced, quoted, starts)
        return Records(starts[:count], *rest)

    def record_starts(self, text: bytes) -> Sequence[int]:
        return list(self.records(text).starts.tolist())

    def row_starts(self, text: bytes) -> Indices:
        return self.records(text).starts.astype(np.int64)

    def damage_in(self, record: bytes, error: BadLine) -> str | None:
        """A quote that is left open takes in the lines after it."""
        is_open = len(record.strip().splitlines()) > 1 or self.records(record).ends_quoted
        return str(error) if isinstance(error, _QuoteFault) and is_open else None

    @cached_property
    def header(self) -> Header:
        offset, given = self.dialect.start, self.options.names
        if given and not self.options.header:
            return Header(list(given), offset)
        for run in self.runs(offset, PEEK_BYTES):
            if len(starts := self.records(run.text).starts):
                first = Run(run.offset + int(starts[0]), run.text[starts[0] : starts[1] if len(starts) > 1 else None])
                cells = self.apply(partial(self._first_cells, run.text[starts[0] + len(first.text) :]), first)
                if self.options.header is False:
                    return Header([f"column_{index}" for index in range(len(cells))], offset)
                # pandas leaves its index unnamed, and some writers end each line with a delimiter.
                names = list(given or (cell or f"column_{index}" for index, cell in enumerate(cells)))
                unnamed = 0 if given else _empty_at_end(cells)
                return Header(names, first.offset + len(first.text), first.text.splitlines()[0], unnamed)
            offset = run.offset + len(run.text)
        return Header(list(given or ()), offset)

    def cells(self, types: Mapping[str, pa.DataType], text: bytes) -> pa.Table:
        """Return some columns of some records. Raises `ArrowInvalid` if a cell is not of its type."""
        names = self.header.names
        types = types or {names[0]: pa.binary()}  # to Arrow, no columns means all
        convert = pyarrow.csv.ConvertOptions(
            column_types=types,
            include_columns=list(types),
            null_values=["", *self.options.null_values],
            strings_can_be_null=True,
            decimal_point=self.options.decimal,
        )
        records = self.records(text)
        self._refuse_header(text, records)
        table = _read(self._standardised(text, records), self.dialect, names, convert)
        if self.dialect.delimiter == "\t" and self.options.quote == USUAL_QUOTE and self.has_quotes(text):
            self._refuse_joined_rows(text, records)
        return table

    def _first_cells(self, rows: bytes, line: bytes) -> list[str]:
        try:
            text = line.decode()
        except UnicodeDecodeError as error:
            raise BadLine(_NOT_UTF8) from error
        if "\0" in text:
            raise BadLine(_NOT_UTF8)
        outside, delimiter = re.sub(r'"[^"]*"', "", text), self.dialect.delimiter
        rivals = [mark for mark in DELIMITERS if mark in outside]
        if delimiter in outside:  # as in `user;price, net` above `1;2,5`
            rivals = [mark for mark in ";\t" if mark in rivals and mark.encode() in rows.partition(b"\n")[0]]
        if self.options.delimiter is None and delimiter == "," and rivals and self.options.header is not False:
            raise BadLine(
                f"the header has {rivals[0]!r}, and the rows do not show whether that is the delimiter. "
                f"Set `delimiter` in `csv` to the one between its cells. {_TITLE}."
            )
        cells = [cell.strip() for cell in _split(self._standardised(line + b"\n"), self.dialect)]
        if self.options.header is None:
            self._check_names(cells)
        return cells

    def _check_names(self, cells: list[str]) -> None:
        named = cells[: len(cells) - _empty_at_end(cells)]
        if named.count("") > 1 or len(named) == 1 < len(cells):
            raise BadLine(f"the header has empty cells. {_TITLE}. If there is no header, set `names`.")
        numbers = list(filter(_NUMBER.fullmatch, cells))
        # pandas numbers the columns that have no names.
        is_numbered = numbers == list(map(str, range(len(numbers))))
        if self.dialect.first_row_is_typed:
            is_data = not (numbers and is_numbered and not cells[0]) and any(re.match(r"-?\d", cell) for cell in cells)
        else:
            is_data = cells[0] in numbers and not is_numbered
        if is_data:
            raise BadLine(
                "the cells look like data, not like the names of columns. If the file has no header, set `names` in "
                "`csv`. If this line is its header, set `header` in `csv` to true."
            )

    def _refuse_header(self, text: bytes, records: Records) -> None:
        line = self.header.line
        if line and line in text:
            for found in re.finditer(b"(?:%b)?%b(?![^\r\n])" % (codecs.BOM_UTF8, re.escape(line)), text):
                if found.start() in records.starts:
                    raise BadLine(
                        "the header comes again, as it does in files that were joined. Remove that line, or read the "
                        "files themselves. If it is data, set `names` in `csv`, and `skip_rows` to 1."
                    )

    def _refuse_joined_rows(self, text: bytes, records: Records) -> None:
        """Many writers of TSV never quote, so a text that starts with a quote would swallow the rows after it."""
        data = _bytes(text)
        ends_line = (data == ord("\n")) | (data == ord("\r"))
        lines = np.flatnonzero(~ends_line & np.append(True, ends_line[:-1]))
        if len(lines) == len(records.starts):
            return
        tabs = np.diff(np.searchsorted(np.flatnonzero(data == ord("\t")), np.append(lines, len(data))))
        record_of = np.searchsorted(records.starts, lines, "right")
        is_row = tabs == len(self.header.names) - 1
        for record in np.setdiff1d(np.flatnonzero(np.bincount(record_of)[1:] > 1) + 1, record_of[~is_row]):
            own = text[records.starts[record - 1] : records.starts[record] if record < len(records.starts) else None]
            if len(own.strip().splitlines()) > 1:
                raise _QuoteFault(
                    "a quote opens a cell of several lines, each of which could be a row. If quotes are plain text "
                    "here, set `quote` in `csv` to null. If the cell is meant, set it to '\"'."
                )

    def _standardised(self, text: bytes, records: Records | None = None) -> bytes:
        """Return records as Arrow's reader takes them."""
        records = records or self.records(text)
        if records.has_stray_quote or records.ends_quoted:
            fault = "goes on after its closing quote" if records.has_stray_quote else "has no closing quote"
            raise _QuoteFault(f"a cell {fault}. Check `delimiter` in `csv`. {_QUOTES}")
        dialect, width = self.dialect, len(self.dialect.delimiter.encode())
        if not (records.has_blank_line or dialect.spaced or dialect.escape or width > 1):
            return text
        out, escape = allocate((len(text) + 1,)), ord(dialect.escape) if dialect.escape else -1
        marks = dialect.separator[0], width, self._quote, escape, dialect.spaced
        return out[: standardise(_bytes(text), _bytes(dialect.facts(text)), records.starts, *marks, out)].tobytes()


@lru_cache(maxsize=16)
def _split(line: bytes, dialect: Dialect) -> tuple[str, ...]:
    """The many files of one input mostly have the same first line."""
    return tuple(_read(line, dialect, None, None).schema.names)


def _read(
    text: bytes, dialect: Dialect, names: list[str] | None, convert: pyarrow.csv.ConvertOptions | None
) -> pa.Table:
    if not text or text.startswith(codecs.BOM_UTF8):  # Arrow would drop those bytes of the first cell
        text = b"\n" + text
    try:
        return pyarrow.csv.read_csv(
            pa.BufferReader(text),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=dialect.separator.decode(), quote_char=dialect.quote or False, newlines_in_values=True
            ),
            convert,
        )
    except pa.ArrowInvalid as error:
        if found := _CELL_COUNT.search(str(error)):
            fault = BadLine(
                f"the number of cells is {found[2]}, and that of names is {found[1]}. Mend the line, or check "
                f"`delimiter` in `csv`. {_TITLE}."
            )
            raise (fault.near(int(row[1]) - 1) if (row := _ROW.search(str(error))) else fault) from error
        if "invalid UTF8" in str(error):
            raise BadLine(_NOT_UTF8) from error
        raise


def _bytes(text: bytes) -> np.ndarray:
    return np.frombuffer(text, np.uint8)


def _empty_at_end(cells: list[str]) -> int:
    return next((count for count, cell in enumerate(reversed(cells)) if cell), 0)
