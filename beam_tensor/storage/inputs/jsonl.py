"""Reading JSON objects. There is no footer, so they are parsed to find the types that were not declared."""

import builtins
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beam_tensor.arrow.sizes import fixed_bytes
from beam_tensor.errors import TensorError
from beam_tensor.kernels.json_lines import DROP, KEEP, QUOTE_ANY, QUOTE_SCALAR
from beam_tensor.storage.inputs import json_chats, json_values
from beam_tensor.storage.inputs.fragments import (
    Count,
    FileMetadata,
    FileSource,
    Fragment,
    ParallelMap,
    Settled,
    only_rows,
)
from beam_tensor.storage.inputs.json_files import find_layout, object_starts, open_json
from beam_tensor.storage.inputs.json_keys import KeyCounter, KindsClash, Members, NoOneType, check_facts
from beam_tensor.storage.inputs.options import Findings, ReadOptions
from beam_tensor.storage.inputs.screening import good_part, read_runs
from beam_tensor.storage.inputs.text import BadLine, Run, TextFile, cast_cells

SUFFIXES = (".jsonl", ".ndjson", ".json")
# Keys that are left out are remembered only to mend a misspelt name, and to tell one table from another.
_REMEMBERED_KEYS = 256
# On a column of chats or tools that is kept as JSON text.
_AS_TEXT = b"as_text"


class _Lines(NamedTuple):
    """Lines with only the keys whose types must be found."""

    text: bytes
    names: list[str]  # all keys, if some were taken out
    declared_bytes: int
    bad_rows: int = 0  # that were left out


def is_splittable(file: FileSource) -> bool:
    return open_json(file).is_splittable


def describe(file: FileSource, fragment_bytes: int, map: ParallelMap) -> FileMetadata:
    file = file._replace(layout=find_layout(file))
    try:
        return _describe(file, fragment_bytes, map)._replace(layout=file.layout)
    except (NoOneType, TensorError) as error:
        cause = error if isinstance(error, NoOneType) else error.__cause__
        runs = (run for run, _ in _good_runs(open_json(file), fragment_bytes // 4, map))
        if not isinstance(cause, NoOneType) or not any(json_chats.has_chats(run.text, cause.column) for run in runs):
            raise
        name = cause.column
    options = file.options.with_findings(Findings(json_columns=(name,)))
    found = describe(file._replace(options=options), fragment_bytes, map)
    fields = (field.with_metadata({_AS_TEXT: ""}) if field.name == name else field for field in found.schema)
    return found._replace(schema=pa.schema(fields))


def settle(schemas: Sequence[pa.Schema], options: ReadOptions) -> Settled:
    fields = [field for schema in schemas for field in schema]
    as_text = {field.name for field in fields if field.metadata}
    for name in {field.name for field in fields if json_chats.is_chat_type(field.type)} - as_text:
        try:
            reduce(json_values.widen, (pa.schema([field]) for field in fields if field.name == name))
        except KindsClash:
            as_text.add(name)
    texts = [pa.schema((f.name, pa.string() if f.name in as_text else f.type) for f in schema) for schema in schemas]
    return Settled(json_values.settle(texts), Findings(json_columns=tuple(sorted(as_text))))


def _describe(file: FileSource, fragment_bytes: int, map: ParallelMap) -> FileMetadata:
    options, text = file.options, open_json(file)
    if (declared := file.declared_columns()) is not None:
        return FileMetadata(declared, None)

    def checked_runs() -> Iterator[tuple[Run, _Lines]]:
        keys = KeyCounter()
        for run, bad_rows in _good_runs(text, fragment_bytes // 4, map):
            lines = text.apply(partial(_undeclared, options), run)._replace(bad_rows=bad_rows)
            text.apply(keys.add, run._replace(text=lines.text))
            yield run, lines

    def infer(pair: tuple[Run, _Lines]) -> tuple[Run, _Lines, tuple[pa.Schema, int, int] | None]:
        try:
            return *pair, json_values.infer(pair[1].text)
        except BadLine:
            return *pair, None

    def widened(known: pa.Schema, lines: bytes) -> pa.Schema:
        return json_values.widen(known, json_values.infer(_undeclared(options, lines).text)[0])

    schema, fragments = pa.schema([]), []
    for run, lines, inferred in map(infer, checked_runs()):
        try:
            if inferred is None:
                raise BadLine
            found, rows, size = inferred
            remember = len(schema) < _REMEMBERED_KEYS
            names = (n for i, n in enumerate(lines.names) if options.wants(n) or (remember and i < _REMEMBERED_KEYS))
            schema = json_values.widen(json_values.widen(schema, pa.schema(dict.fromkeys(names, pa.null()))), found)
        except BadLine:
            text.apply(partial(widened, schema), run)  # fails again, and names the line
            raise
        if name := next((field.name for field in found if json_chats.has_free_form(field.type)), None):
            raise NoOneType(f"{name!r} holds tool calls or tools.", name)
        fragments.append(Fragment(run.offset, 0, rows + lines.bad_rows, size + lines.declared_bytes, run.line))
    return FileMetadata(schema, text.fragments(fragments, fragment_bytes))


def count(file: FileSource, begin: int, end: int | None, fragment_bytes: int) -> Sequence[Count]:
    text, fragments, keys, lines = open_json(file), [], set[str](), 0
    for run in text.runs(text.line_start(begin), fragment_bytes // 4, None if end is None else text.line_start(end)):
        good, bad_rows = good_part(text, _members_of_lines, run)
        members, lines = text.apply(Members, good), text.line_after(run)
        others = members.names[: max(0, _REMEMBERED_KEYS - len(keys))]
        keys.update(others, filter(file.options.wants, members.names))
        fragments.append(
            Fragment(run.offset, 0, members.rows + bad_rows, _declared_bytes(file.options, members), run.line)
        )
    return [Count(text.fragments(fragments, fragment_bytes), frozenset(keys), lines=lines)]


def read(
    file: FileSource, schema: pa.Schema, locator: int, skip: int, rows: int, piece_bytes: int
) -> Iterator[pa.Table]:
    check, parse = partial(_check, file.options), partial(_parse, file.options, schema)
    return only_rows(read_runs(open_json(file), check, parse, locator, piece_bytes), skip, rows)


def _good_runs(text: TextFile, size: int, map: ParallelMap) -> Iterator[tuple[Run, int]]:
    good = partial(good_part, text, partial(_check, text.file.options))
    return (map if text.file.options.drops_bad_rows else builtins.map)(good, text.runs(0, size))


def _check(options: ReadOptions, text: bytes) -> None:
    """Refuse what is wrong with a line whatever the other lines hold."""
    members = _members_of_lines(text)
    if name := members.repeated(options.wants):
        raise BadLine(f"an object has a key twice: {name!r}. Mend or remove that line.")
    wanted = text if options.columns is None else members.copy(lambda name: KEEP if options.wants(name) else DROP)
    check_facts(wanted)
    json_values.check_grammar(wanted)
    json_values.check_unicode(wanted)
    if declared := [options.as_stored(field) for field in options.declared.schema if options.wants(field.name)]:
        _parse(options, pa.schema(declared), text)


def _members_of_lines(text: bytes) -> Members:
    members, starts = Members(text), object_starts(text)
    if members.rows != len(starts) or (np.frombuffer(text, np.uint8)[starts] != ord("{")).any():
        raise BadLine("there is not exactly one JSON object. Write one object on each line.")
    return members


def _undeclared(options: ReadOptions, text: bytes) -> _Lines:
    lines = _Lines(text, [], 0)
    if options.columns is not None or options.declared_names:
        members = Members(text)
        kept = members.copy(lambda name: KEEP if options.wants(name) and name not in options.declared_names else DROP)
        lines = _Lines(kept, members.names, _declared_bytes(options, members))
    check_facts(lines.text)
    return lines


def _declared_bytes(options: ReadOptions, members: Members) -> int:
    fields = {field.name: field for field in options.declared.schema if options.wants(field.name)}
    return members.value_bytes(fields.__contains__) + members.rows * sum(fixed_bytes(f.type) for f in fields.values())


def _parse(options: ReadOptions, schema: pa.Schema, text: bytes) -> pa.Table:
    if options.columns is None and not options.declared_names:
        return json_values.parse(schema, text)
    # A declared scalar is parsed from its text, so that 7 and "7" may both be a string, or both a number.
    as_text = {f.name for f in schema if f.name in options.declared_names and not pa.types.is_nested(f.type)}
    actions = {name: QUOTE_SCALAR if name in as_text else KEEP for name in schema.names}
    actions |= {name: QUOTE_ANY for name in options.json_columns if name in actions}
    members = Members(text)
    if as_text:
        json_values.check_grammar(members.copy(lambda name: KEEP if name in as_text else DROP))
    text = members.copy(lambda name: actions.get(name, DROP))
    check_facts(text)
    table = json_values.parse(pa.schema(f.with_type(pa.string()) if f.name in as_text else f for f in schema), text)
    for index, field in enumerate(schema):
        if field.name in options.declared_names:
            table = table.set_column(index, field.name, cast_cells(field.name, table.column(index), field.type))
    return table
