"""Reading CSV and TSV. There is no footer, so the cells are parsed to find the types that were not declared."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from beam_tensor.arrow.ragged import combined
from beam_tensor.arrow.type_names import type_name
from beam_tensor.storage.inputs import csv_types, json_values
from beam_tensor.storage.inputs.csv_file import CsvFile, CsvLines
from beam_tensor.storage.inputs.csv_types import MISSING, Evidence, examine
from beam_tensor.storage.inputs.fragments import Count, FileMetadata, FileSource, Fragment, ParallelMap, only_rows
from beam_tensor.storage.inputs.json_keys import Members, check_facts
from beam_tensor.storage.inputs.options import ReadOptions
from beam_tensor.storage.inputs.screening import good_part, read_runs
from beam_tensor.storage.inputs.text import PEEK_BYTES, BadLine, Run, cast_cells
from beam_tensor.storage.inputs.times import TEXTS

SUFFIXES = (".csv", ".tsv")
# What a cell takes decoded beyond its text, roughly.
_CELL_BYTES = 2

settle = csv_types.settle


def is_splittable(file: FileSource) -> bool:
    return CsvLines(file).is_splittable


def describe(file: FileSource, fragment_bytes: int, map: ParallelMap) -> FileMetadata:
    return describe_text(with_dialect(file), fragment_bytes, map)


def with_dialect(file: FileSource) -> CsvFile:
    return CsvFile(file._replace(layout=CsvLines(file).find_dialect()))


def describe_text(text: CsvFile, fragment_bytes: int, map: ParallelMap) -> FileMetadata:
    dialect, options = text.dialect, text.file.options
    names, start, _, unnamed = text.header
    found = dict.fromkeys(undeclared_names(text), Evidence())
    if not found:
        # The first rows show whether the header is one.
        first = (good_part(text, partial(text.cells, {}), run) for run in text.runs(start, PEEK_BYTES))
        has_rows = names and any(text.apply(partial(text.cells, {}), run) or bad_rows for run, bad_rows in first)
        return FileMetadata(schema_of(names, {}), None if has_rows else [], dialect)

    def examine_run(run: Run) -> tuple[Fragment, dict[str, Evidence]]:
        run, bad_rows = good_part(text, partial(check, text), run)
        table = text.apply(partial(wanted_cells, text), run)
        evidence = evidence_in(text, table, list(found))
        return Fragment(run.offset, 0, table.num_rows + bad_rows, table.get_total_buffer_size(), run.line), evidence

    fragments = []
    for fragment, evidence in map(examine_run, text.runs(start, fragment_bytes // 4, line=text.line_at(start) - 1)):
        fragments.append(fragment)
        found.update({name: found[name].join(evidence[name]) for name in found})
    # Delimiters at the end of each line make no columns.
    empty = [
        name for name in names[len(names) - unnamed :] if options.columns is None and found.get(name) == Evidence()
    ]
    schema = schema_of([name for name in names if name not in empty], found)
    return FileMetadata(schema, text.fragments(fragments, fragment_bytes), dialect)


def undeclared_names(file: CsvFile) -> list[str]:
    """Return the wanted columns whose types have to be found."""
    options = file.file.options
    return [name for name in file.header.names if options.wants(name) and name not in options.declared_names]


def wanted_cells(file: CsvFile, text: bytes) -> pa.Table:
    return file.cells(dict.fromkeys(filter(file.file.options.wants, file.header.names), pa.string()), text)


def evidence_in(file: CsvFile, cells: pa.Table, names: Sequence[str]) -> dict[str, Evidence]:
    return {name: examine(combined(cells[name]), file.options.decimal) for name in names}


def schema_of(names: Sequence[str], found: Mapping[str, Evidence]) -> pa.Schema:
    """Return a schema of null types, whose fields carry the evidence to `settle`."""
    return pa.schema(found[name].as_field(name) if name in found else (name, pa.null()) for name in names)


def count(file: FileSource, begin: int, end: int | None, fragment_bytes: int) -> Sequence[Count]:
    lines, csv = CsvLines(file), CsvFile(file)
    names, start, *_ = csv.header
    line = 0 if begin else lines.line_at(start) - 1
    begin = start if begin <= start else lines.line_start(begin)
    end = end if end is None else start if end <= start else lines.line_start(end)
    columns = sum(map(file.options.wants, names))
    # Only the ranges before this one can tell whether it starts inside quotes, so it is counted both ways.
    quoted, fragments = [False, True], (list[Fragment](), list[Fragment]())
    for run in lines.runs(begin, fragment_bytes // 4, end, line):
        text, line = run.text, lines.line_after(run)
        records = {way: csv.records(text, way) for way in set(quoted) if not way or csv.has_quotes(text)}
        for guess, way in enumerate(quoted):
            if way in records:
                starts, quoted[guess], *_ = records[way]
                size = (len(text) // len(names) + _CELL_BYTES * len(starts)) * columns
                first = int(starts[:1].sum())
                lines_before = lines.line_after(run._replace(text=text[:first]))
                fragments[guess].append(Fragment(run.offset + first, 0, len(starts), size, lines_before))
    return [Count(lines.fragments(fragments[guess], fragment_bytes), None, quoted[guess], line) for guess in (0, 1)]


def read(
    file: FileSource, schema: pa.Schema, locator: int, skip: int, rows: int, piece_bytes: int
) -> Iterator[pa.Table]:
    text = CsvFile(file)
    parse = partial(_parse, text, {field.name: field.type for field in schema if field.name in text.header.names})
    return only_rows(read_runs(text, partial(check, text), parse, locator, piece_bytes // 2), skip, rows)


def check(file: CsvFile, text: bytes) -> None:
    """Refuse what is wrong with a record whatever the other records hold."""
    options = file.file.options
    wanted_cells(file, text)
    for field in map(options.as_stored, options.declared.schema):
        if field.name in file.header.names and options.wants(field.name):
            _parse(file, {field.name: field.type}, text)


def _parse(file: CsvFile, types: dict[str, pa.DataType], text: bytes) -> pa.Table:
    table = None
    with suppress(pa.ArrowInvalid):
        table = file.cells({name: type if _is_native(type) else pa.string() for name, type in types.items()}, text)
    # Arrow's reader refuses some cells that a cast takes or names, and reads 1e999 as infinity.
    if table is None or any(pc.any(pc.is_inf(cells)).as_py() for cells in table.columns if cells.type == pa.float64()):
        table = file.cells(dict.fromkeys(types, pa.string()), text)
    columns = {name: _convert(name, table[name], type, file.file.options) for name, type in types.items()}
    return pa.table(columns) if columns else table


def _is_native(type: pa.DataType) -> bool:
    return bool(pa.types.is_integer(type) or pa.types.is_timestamp(type) or type in (pa.float64(), pa.bool_()))


def _convert(name: str, cells: pa.ChunkedArray, type: pa.DataType, options: ReadOptions) -> pa.ChunkedArray:
    is_text = type in TEXTS and not options.time_patterns(name)
    if cells.type == pa.string() and not is_text and name not in options.declared_names:
        cells = pc.if_else(pc.is_in(cells, pa.array(MISSING)), None, cells)
    if cells.type == type:
        return cells
    if cells.null_count == len(cells):
        return pa.chunked_array([pa.nulls(len(cells), type)])
    if pa.types.is_nested(type):
        cells = _from_json(name, cells, type)
    elif pa.types.is_floating(type) or pa.types.is_decimal(type) or pa.types.is_integer(type):
        cells = pc.ascii_trim(cells, " ")
        if options.csv and options.csv.decimal == ",":
            # The marks change places, so that 1.234 is refused and not taken for a little over one.
            for old, new in ((".", "\0"), (",", "."), ("\0", ",")):
                cells = pc.replace_substring(cells, old, new)
    return cast_cells(name, cells, type)


def _from_json(name: str, cells: pa.ChunkedArray, type: pa.DataType) -> pa.ChunkedArray:
    """Parse cells such as [1, 2], as the values of JSON Lines."""
    values = pc.replace_substring(cells.fill_null("null"), "\n", " ")
    lines = combined(pc.binary_join_element_wise('{"value":', values, "}\n", ""))
    text = lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()].to_pybytes()
    try:
        members = Members(text)
        if (members.rows, members.names) != (len(cells), ["value"]):
            raise BadLine
        check_facts(text)
        return json_values.parse(pa.schema({"value": type}), text)["value"]
    except BadLine as error:
        raise BadLine(f"column {name!r} is not {type_name(type)} in JSON. Mend it, or declare another type.") from error
