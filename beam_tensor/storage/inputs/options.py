"""What a reader is asked for."""

import codecs
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa

from beam_tensor.arguments import check_choice, check_count, check_flag, check_names
from beam_tensor.arrow.schemas import PortableSchema, plain_schema
from beam_tensor.arrow.type_names import parse_schema
from beam_tensor.errors import TensorError, suggest
from beam_tensor.storage.inputs import times

FORMAT_NAMES = ("parquet", "arrow", "jsonl", "json", "csv", "tsv", "text", "documents", "tfrecord")
SOURCE_FILE, SOURCE_ROW = "source_file", "source_row"
# The default `quote`. It is the double quote, except that a file which may not mean it as one is refused.
USUAL_QUOTE = "auto"

# For some columns, the `strptime` patterns that their times may have.
TimeFormats = tuple[tuple[str, tuple[str, ...]], ...]


@dataclass(frozen=True)
class CsvOptions:
    """What the user said of the files. A setting that is None is found from each file, except `quote`."""

    delimiter: str | None = None
    quote: str | None = USUAL_QUOTE
    escape: str | None = None
    skip_rows: int | None = None
    header: bool | None = None
    names: tuple[str, ...] | None = None
    encoding: str = "utf-8"
    null_values: tuple[str, ...] = ()
    decimal: str = "."


class Findings(NamedTuple):
    """Settings that planning found from the files of an input, and that hold for all of them."""

    time_formats: TimeFormats = ()
    json_columns: tuple[str, ...] = ()

    def join(self, other: "Findings") -> "Findings":
        return Findings(self.time_formats + other.time_formats, self.json_columns + other.json_columns)


@dataclass(frozen=True)
class ReadOptions:
    columns: tuple[str, ...] | None = None
    format: str | None = None
    declared: PortableSchema = field(default_factory=lambda: PortableSchema(pa.schema([])))
    json_columns: tuple[str, ...] = ()
    csv: CsvOptions | None = None
    source_columns: bool = False
    time_format: str | None = None  # for any column that it fits
    time_formats: TimeFormats = ()
    missing_columns: str = "auto"
    drops_bad_rows: bool = False

    @cached_property
    def declared_names(self) -> frozenset[str]:
        return frozenset(self.declared.schema.names)

    def declared_type(self, name: str) -> pa.DataType | None:
        return self.declared.schema.field(name).type if name in self.declared_names else None

    def wants(self, name: str) -> bool:
        return self.columns is None or name in self.columns

    def time_patterns(self, name: str) -> tuple[str, ...]:
        if own := dict(self.time_formats).get(name):
            return own
        type = self.declared_type(name)
        return (self.time_format,) if self.time_format and type is not None and times.holds_times(type) else ()

    def as_stored(self, field: pa.Field) -> pa.Field:
        """Return the field that a format is asked for. Times that have patterns are parsed afterwards."""
        return field.with_type(times.with_text_for_times(field.type)) if self.time_patterns(field.name) else field

    def with_findings(self, findings: Findings) -> "ReadOptions":
        if not any(findings):
            return self
        texts = [pa.field(name, pa.string()) for name in findings.json_columns]
        return replace(
            self,
            declared=PortableSchema(pa.schema([*self.declared.schema, *texts])),
            json_columns=self.json_columns + findings.json_columns,
            time_formats=self.time_formats + findings.time_formats,
        )


def read_options(
    columns: Any = None,
    format: Any = None,
    types: Any = None,
    json_columns: Any = None,
    csv: Any = None,
    source_columns: Any = False,
    *,
    time_format: Any = None,
    missing_columns: Any = "auto",
    bad_rows: Any = "error",
) -> ReadOptions:
    """Check the arguments of `ReadSequences`."""
    if format is not None:
        check_choice("ReadSequences: format", format, FORMAT_NAMES)
    declared = plain_schema(parse_schema("ReadSequences: types", {} if types is None else types))
    as_json = () if json_columns is None else check_names("ReadSequences: json_columns", json_columns)
    for name in as_json:
        if name not in declared.names:
            declared = declared.append(pa.field(name, pa.string()))
        elif declared.field(name).type not in (pa.string(), pa.large_string()):
            raise TensorError(f"ReadSequences: {name!r} is in json_columns, so it is text. Leave it out of `types`.")
    check_choice("ReadSequences: missing_columns", missing_columns, ("auto", "null", "error"))
    by_column = time_format if isinstance(time_format, Mapping) else {}
    for name, pattern in by_column.items():
        type = times.type_of(times.check_pattern(pattern))
        if name not in declared.names:
            declared = declared.append(pa.field(str(name), type))
        elif not times.holds_times(declared.field(name).type):
            raise TensorError(f"ReadSequences: {name!r} is in time_format, so it holds times. Leave it out of `types`.")
    return ReadOptions(
        None if columns is None else check_names("ReadSequences: columns", columns),
        format,
        PortableSchema(declared),
        as_json,
        None if csv is None else _csv_options(csv),
        check_flag("ReadSequences: source_columns", source_columns),
        None if time_format is None or time_format is by_column else times.check_pattern(time_format),
        tuple((str(name), (pattern,)) for name, pattern in by_column.items()),
        missing_columns,
        check_choice("ReadSequences: bad_rows", bad_rows, ("error", "drop")) == "drop",
    )


def _csv_options(given: Any) -> CsvOptions:
    keys = [key.name for key in fields(CsvOptions)]
    if not isinstance(given, Mapping):
        raise TensorError(f"ReadSequences: csv must be a dict such as {{'delimiter': ';'}}, not {given!r}.")
    for key in given:
        if key not in keys:
            raise TensorError(f"ReadSequences: csv has no key {key!r}. {suggest(str(key), keys)}")
    options = CsvOptions(**given)
    check_choice("ReadSequences: csv: decimal", options.decimal, [".", ","])
    delimiter, escape = _delimiter(options.delimiter), _character("escape", options.escape)
    quote = USUAL_QUOTE if options.quote == USUAL_QUOTE else _character("quote", options.quote)
    for key, mark in {"quote": '"' if quote == USUAL_QUOTE else quote, "escape": escape}.items():
        if mark is not None and mark in (delimiter or ","):
            raise TensorError(f"ReadSequences: csv: delimiter and {key} must differ, but both have {mark!r}.")
    nulls = options.null_values if isinstance(options.null_values, list | tuple) else [options.null_values]
    if not all(isinstance(value, str) for value in nulls):
        raise TensorError(f"ReadSequences: csv: null_values must be texts, in quotes, not {options.null_values!r}.")
    return CsvOptions(
        delimiter,
        quote,
        escape,
        None if options.skip_rows is None else check_count("ReadSequences: csv: skip_rows", options.skip_rows, least=0),
        None if options.header is None else check_flag("ReadSequences: csv: header", options.header),
        None if options.names is None else check_names("ReadSequences: csv: names", options.names),
        _encoding(options.encoding),
        tuple(nulls),
        options.decimal,
    )


def _delimiter(value: Any) -> str | None:
    if value is None or (isinstance(value, str) and value and not set(value) & set("\0\r\n")):
        return value and value.replace(r"\t", "\t")  # as YAML leaves it outside double quotes
    raise TensorError(f"ReadSequences: csv: delimiter must be one or more characters on a line, not {value!r}.")


def _character(key: str, value: Any) -> str | None:
    if value is None or (isinstance(value, str) and len(value) == 1 and value.isascii() and value not in "\0\r\n"):
        return value
    raise TensorError(f"ReadSequences: csv: {key} must be one ASCII character, not {value!r}.")


def _encoding(name: Any) -> str:
    try:
        "".encode(name)
        return codecs.lookup(name).name.removesuffix("-sig")
    except (LookupError, TypeError, ValueError):
        raise TensorError(
            f"ReadSequences: csv: there is no encoding {name!r}. Name one of Python's, such as cp1252 or utf-16."
        ) from None
