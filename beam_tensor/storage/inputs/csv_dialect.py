"""How a CSV file is written: its delimiter, its quotes, and where its header is.

DuckDB's `sniff_csv` proposes the dialect. Left to itself it would lose rows: it skips all that stand above a line with
one cell too many, takes those that start with # for comments, and joins those between two apostrophes. So it is told
what a quote is, and lines are skipped only if they are no rows of a table.
"""

import re
import tempfile
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from beam_tensor.errors import TensorError
from beam_tensor.storage.inputs.options import USUAL_QUOTE, CsvOptions

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# Stands for each byte of a delimiter that has several, since Arrow takes only one.
UNIT_SEPARATOR = b"\x1f"
DELIMITERS = ",;\t|"
SAMPLE_BYTES = 32 << 10

_MAX_TITLE_LINES = 8
_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n|\Z)")
_NAME = rb'"?[A-Za-z_\x80-\xff][^,;\t|"\r\n]*"?'
# Names with one kind of delimiter between them. pandas leaves the first one empty.
_PLAIN_HEADER = re.compile(rb"(?:%b)?([,;\t|]) ?%b(?:\1 ?%b)*(?:[\r\n]|\Z)" % (_NAME, _NAME, _NAME))
_ONE_PLAIN_COLUMN = re.compile(rb"%b[^,;\t|:]*" % _NAME)
_FENCE = re.compile(rb"```\w* *")
_EXCEL_HINT = re.compile(rb'"?sep=(.)"?[,;\t]*(?:\r\n?|\n)')
# A spreadsheet fills up the lines of a title, and empty ones, with delimiters.
_PADDED_TITLE = re.compile(r'\A(?:(?:"[^"\n]*"|[^,;\t|\n]*)[,;\t|]*\n)+')
_TITLE_PADDING = re.compile(r"[,;\t|]+$", re.MULTILINE)
_BLANK_LINE = re.compile(r"^[ ,;\t|]+$", re.MULTILINE)


class Dialect(NamedTuple):
    delimiter: str
    quote: str | None
    escape: str | None  # None where a quote inside quotes is written twice
    spaced: bool  # whether spaces follow the delimiter
    start: int  # the offset of the header, or of the first row if there is none
    first_row_is_typed: bool = False  # whether it has the types of the rows below, as no header has

    @property
    def separator(self) -> bytes:
        """The one byte that stands for the delimiter."""
        return self.delimiter.encode() if len(self.delimiter.encode()) == 1 else UNIT_SEPARATOR

    def facts(self, text: bytes) -> bytes:
        """Return text of the same length, with `separator` for each byte of a delimiter, and no escaped quotes."""
        if self.escape and self.quote:
            text = text.replace(2 * self.escape.encode(), b"__").replace((self.escape + self.quote).encode(), b"__")
        if self.separator == UNIT_SEPARATOR:
            text = text.replace(self.delimiter.encode(), UNIT_SEPARATOR * len(self.delimiter.encode()))
        return text


class _Proposal(NamedTuple):
    delimiter: str | None = None
    escape: str | None = None
    skip_rows: int = 0
    first_row_is_typed: bool = False


def find_dialect(sample: bytes, start: int, options: CsvOptions, usual_delimiter: str) -> Dialect:
    """Return the dialect of a file, from some whole lines that lie at `start`."""
    delimiter = options.delimiter
    if hint := _EXCEL_HINT.match(sample):
        sample, start, delimiter = sample[hint.end() :], start + hint.end(), delimiter or hint[1].decode("latin-1")
    first = _first_line(sample)
    if _FENCE.fullmatch(first) and options.header is not False and not options.names:
        raise TensorError("It starts with a Markdown fence (```). Remove that line and the one that closes it.")
    usual_cells = _cells(first, usual_delimiter)
    if usual_cells == len(options.names or ()) or (usual_delimiter == "\t" and usual_cells > 1):
        delimiter = delimiter or usual_delimiter
    if delimiter is None and _has_double_colons(sample):
        delimiter = "::"
    quote = options.quote
    if quote == USUAL_QUOTE:
        quote = "'" if re.fullmatch(rb"'[^']+'([,;\t|]'[^']+')+", first) else '"'
    proposal = _obvious(sample, options, delimiter) or _sniff(sample, options, delimiter, quote)
    delimiter, escape = delimiter or proposal.delimiter or usual_delimiter, options.escape or proposal.escape
    skipped = lines_end(sample, proposal.skip_rows)
    first = _first_line(sample[skipped:])
    spaced = options.delimiter is None and 0 < first.count(delimiter.encode()) == first.count(f"{delimiter} ".encode())
    escape = None if escape == quote else escape
    return Dialect(delimiter, quote, escape, spaced, start + skipped, proposal.first_row_is_typed)


def lines_end(text: bytes, count: int) -> int:
    """Return where the first `count` lines end."""
    return max((line.end() for _, line in zip(range(count), _LINE.finditer(text), strict=False)), default=0)


def _first_line(text: bytes) -> bytes:
    return found[0] if (found := re.search(rb"[^\r\n]+", text)) else b""


def _cells(line: bytes, delimiter: str) -> int:
    return re.sub(rb'"[^"]*"', b"", line).count(delimiter.encode()) + 1


def _has_double_colons(sample: bytes) -> bool:
    """MovieLens has this delimiter, which DuckDB does not try."""
    before, colons, _ = _first_line(sample).partition(b"::")
    if not colons or not before.isalnum():
        return False
    return len({line.count(b"::") for line in sample.splitlines() if line.strip()}) == 1


def _obvious(sample: bytes, options: CsvOptions, delimiter: str | None) -> _Proposal | None:
    """Sniffing takes 4 ms, ten times as long as all else for a small file, so it is spared where there is no doubt."""
    if options.escape is None and b'\\"' in sample:
        return None
    if delimiter and (options.names or options.header is False):
        return _Proposal()
    if (header := _PLAIN_HEADER.match(sample)) and delimiter in (None, header[1].decode()):
        return _Proposal(header[1].decode())
    return _Proposal() if not sample or _ONE_PLAIN_COLUMN.fullmatch(sample) else None


def _sniff(sample: bytes, options: CsvOptions, delimiter: str | None, quote: str | None) -> _Proposal:
    import duckdb  # takes a tenth of a second

    text = _tidied(sample, quote)
    settings = {"quote": quote or "", "comment": ""}
    if delimiter:
        text, settings["delim"] = text.replace(delimiter, UNIT_SEPARATOR.decode()), UNIT_SEPARATOR.decode()
    query = (
        "SELECT Delimiter, Escape, SkipRows, HasHeader, [entry.type FOR entry IN Columns] "
        f"FROM sniff_csv(?, {', '.join(f'{key} = ?' for key in settings)})"
    )
    with tempfile.NamedTemporaryFile(suffix=".csv") as file, _database().cursor() as cursor:
        file.write(text.encode())
        file.flush()
        try:
            ((found, escape, skip, has_header, types),) = cursor.execute(
                query, [file.name, *settings.values()]
            ).fetchall()
        except duckdb.InvalidInputException:  # reading the file names the line at fault
            return _Proposal()
    above = [line for line in text.split("\n")[:skip] if line]
    title = [re.sub('"[^"]*"', "", line) for line in above if not line.startswith("#")]
    is_title = len(title) <= _MAX_TITLE_LINES and not any(found in line for line in title)
    may_skip = options.skip_rows is None and options.names is None and options.header is not False
    if above and not (may_skip and is_title and has_header and set(types) != {"VARCHAR"}):
        return _Proposal()
    return _Proposal(found if len(types) > 1 else None, escape if escape == "\\" else None, skip, not has_header)


def _tidied(sample: bytes, quote: str | None) -> str:
    """Return the same lines without what misleads DuckDB: mixed line ends, padding, and a cell that is cut off."""
    text = _BLANK_LINE.sub("", re.sub(r"\r\n?", "\n", sample.decode(errors="replace")))
    text = _PADDED_TITLE.sub(lambda title: _TITLE_PADDING.sub("", title[0]), text)
    lines, quotes, whole = text.split("\n"), 0, 1
    for count, line in enumerate(lines, 1):
        quotes += line.count(quote) if quote else 0
        whole = whole if quotes % 2 else count
    return "\n".join(lines if f"\\{quote}" in text and len(sample) < SAMPLE_BYTES // 2 else lines[:whole])


@cache
def _database() -> "DuckDBPyConnection":
    import duckdb

    return duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1, "temp_directory": ""})
