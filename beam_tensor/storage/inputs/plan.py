"""Planning a read from footers: the schema, and how each file's rows may be shared among workers."""

import json
import posixpath
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import pyarrow as pa

from beam_tensor.arrow.type_names import type_name
from beam_tensor.errors import TensorError, warn
from beam_tensor.machine import cores
from beam_tensor.storage.inputs import csv_batches
from beam_tensor.storage.inputs.compression import USUAL_COMPRESSION, codec_of, suffix_of
from beam_tensor.storage.inputs.formats import FORMATS, KEYED_FORMATS, TEXT_FORMATS, TEXT_SUFFIXES, format_of, reading
from beam_tensor.storage.inputs.fragments import FileMetadata, FileSource, Fragment, ParallelMap, merge_fragments
from beam_tensor.storage.inputs.listing import Listed, list_input, printable
from beam_tensor.storage.inputs.options import SOURCE_FILE, SOURCE_ROW, Findings, ReadOptions
from beam_tensor.storage.inputs.partitions import Partition, partition_of, partition_types
from beam_tensor.storage.inputs.schema import FileSchema, input_schema, settle_text
from beam_tensor.storage.inputs.side_files import check_side_files
from beam_tensor.storage.inputs.splits import check_one_split
from beam_tensor.storage.inputs.time_columns import columns_spelt_as
from beam_tensor.storage.inputs.times import type_of
from beam_tensor.storage.inputs.vocabularies import has_vocabulary, with_vocabulary_digests
from beam_tensor.storage.store import Entry, Store, is_url

# A footer in an object store costs round trips. A local one costs the GIL, so threads would only hinder.
_REMOTE_THREADS = 32
_MAX_PARSING_THREADS = 8
_SMALL_FILE_BYTES = 256 << 10
_BATCH_FILES = 128
# Parsing this much text on the launcher takes seconds.
_LARGE_TEXT_BYTES = 1 << 30


class InputFile(NamedTuple):
    path: str
    size: int  # in the store
    stamp: int
    format: str
    partition: Partition
    fragments: list[Fragment] | None  # None until workers have counted a text file
    layout: Any = None
    findings: Findings = Findings()

    def source(self, store: Store, options: ReadOptions) -> FileSource:
        return FileSource(store, self.path, options.with_findings(self.findings), layout=self.layout, size=self.size)

    @property
    def text_bytes(self) -> int:
        return self.size * (USUAL_COMPRESSION if codec_of(self.path) else 1)


_Opened = tuple[InputFile, FileMetadata | csv_batches.SmallFile]


@dataclass(frozen=True)
class ReadPlan:
    schema: pa.Schema
    files: list[InputFile]
    options: ReadOptions

    @cached_property
    def rows(self) -> int | None:
        """None if workers have yet to count them."""
        return None if any(file.fragments is None for file in self.files) else count_rows(self.files)

    @cached_property
    def size(self) -> int:
        return decoded_size(self.files)


def count_rows(files: Iterable[InputFile]) -> int:
    return sum(fragment.rows for file in files for fragment in file.fragments or ())


def decoded_size(files: Iterable[InputFile]) -> int:
    return sum(file.text_bytes if file.fragments is None else sum(f.size for f in file.fragments) for file in files)


def plan_read(store: Store, paths: Sequence[str], options: ReadOptions, chunk_bytes: int) -> ReadPlan:
    """List the files, and read their footers or, for text of undeclared types, their rows."""
    listing = list_input(store, paths, options.format)
    for path, files in listing.by_path.items():
        check_one_split(printable(path), [printable(file.relative) for file in files], options.wants)
    return plan_files(store, listing.files, options, chunk_bytes, listing.skipped_json)


def plan_files(
    store: Store, listed: Sequence[Listed], options: ReadOptions, chunk_bytes: int, skipped_json: Sequence[Entry] = ()
) -> ReadPlan:
    files, schemas = _describe_all(store, listed, options, chunk_bytes)
    schemas, findings = settle_text(schemas, options)
    columns = {name for file in schemas for name in file.schema.names}
    check_side_files(store, skipped_json, columns, not all(file.has_all_names for file in schemas))
    filled = [file for file in files if file.fragments != []]
    key_types = partition_types(((file.path, file.partition) for file in files), options) if not filled else {}
    key_types |= partition_types(((file.path, file.partition) for file in filled), options)
    plan = _with_findings(ReadPlan(input_schema(schemas, key_types, options), files, options), findings)
    if options.time_format:
        names, pattern = columns_spelt_as(options.time_format, store, plan), options.time_format
        schema = pa.schema(field.with_type(type_of(pattern)) if field.name in names else field for field in plan.schema)
        plan = _with_findings(replace(plan, schema=schema), Findings(tuple((name, (pattern,)) for name in names)))
    if sum(file.text_bytes for file in files if file.format in TEXT_FORMATS and file.fragments) > _LARGE_TEXT_BYTES:
        _suggest_types(plan)
    return plan


def _describe_all(
    store: Store, listed: Sequence[Listed], options: ReadOptions, chunk_bytes: int
) -> tuple[list[InputFile], list[FileSchema]]:
    """Return the files, and one schema for each kind of file."""
    is_remote = is_url(listed[0].path)
    files, schemas = [], dict[Any, FileSchema]()
    threads = min(cores(), _MAX_PARSING_THREADS)
    is_slow = is_remote or any(codec_of(file.path) for file in listed)
    with (
        _parallel_map(_REMOTE_THREADS if is_remote else threads) as each_file,
        _parallel_map(threads) as each_run,
    ):
        opened = (each_file if is_slow else map)(partial(_open, store, options, chunk_bytes, each_run), listed)
        for file, schema in _in_batches(opened, options, chunk_bytes):
            files.append(file)
            keys, has_rows = tuple(key for key, _ in file.partition), file.fragments != []
            has_all_names = file.fragments is not None or file.format not in KEYED_FORMATS
            found = FileSchema(file.path, file.format, schema, keys, has_rows, has_all_names)
            # Outputs with equal schemas may still have different vocabularies.
            schemas.setdefault(
                (found.kind, has_rows and has_vocabulary(schema) and posixpath.dirname(file.path)), found
            )
    kinds = {key: file for key, file in schemas.items() if key[1]}
    marked = with_vocabulary_digests(store, [(file.path, file.schema) for file in kinds.values()], options.wants)
    schemas |= {key: file._replace(schema=schema) for (key, file), schema in zip(kinds.items(), marked, strict=True)}
    return files, [file._replace(path=printable(file.path)) for file in schemas.values()]


def _with_findings(plan: ReadPlan, findings: Findings) -> ReadPlan:
    if not any(findings):
        return plan
    findings = plan.files[0].findings.join(findings)
    return replace(plan, files=[file._replace(findings=findings) for file in plan.files])


def _open(store: Store, options: ReadOptions, chunk_bytes: int, each_run: ParallelMap, listed: Listed) -> _Opened:
    path, partition = listed.path, partition_of(listed, options)
    source = FileSource(store, path, options, tuple(key for key, _ in partition), size=listed.size)
    with reading(path):
        stamp = store.stamp(path)
        if listed.size <= _SMALL_FILE_BYTES and suffix_of(path) in TEXT_SUFFIXES:
            with source.open() as file:
                source = source._replace(content=file.read())
        format = format_of(source)
        file = InputFile(path, listed.size, stamp, format, partition, None)
        if format == "csv" and listed.size <= csv_batches.MAX_FILE_BYTES:
            return file, csv_batches.prepare(source, chunk_bytes)
        return file, FORMATS[format].describe(source, chunk_bytes, each_run if listed.size > _SMALL_FILE_BYTES else map)


def _in_batches(
    opened: Iterator[_Opened], options: ReadOptions, chunk_bytes: int
) -> Iterator[tuple[InputFile, pa.Schema]]:
    for batch in _batches(opened):
        described = csv_batches.describe([found for _, found in batch], chunk_bytes)
        for (file, _), metadata in zip(batch, described, strict=True):
            with reading(file.path):
                file = _with_metadata(file, metadata, options, chunk_bytes)
            yield file, metadata.schema


def _batches(opened: Iterator[_Opened]) -> Iterator[list[_Opened]]:
    batch: list[_Opened] = []
    try:
        for file in opened:
            batch.append(file)
            if len(batch) == _BATCH_FILES:
                yield batch
                batch = []
    except TensorError:
        yield batch  # An earlier file may have a fault too, and the first is the one to name.
        raise
    yield batch


def _with_metadata(file: InputFile, metadata: FileMetadata, options: ReadOptions, chunk_bytes: int) -> InputFile:
    schema, fragments, layout = metadata
    # Some writers keep the partition's column in the file as well, with its real type.
    partition = tuple((key, value) for key, value in file.partition if key not in schema.names)
    if fragments is not None:
        added = sum(len(value or "") + 8 for _, value in partition) + options.source_columns * (len(file.path) + 12)
        fragments = merge_fragments((f._replace(size=f.size + f.rows * added) for f in fragments), chunk_bytes)
    return file._replace(partition=partition, fragments=fragments, layout=layout)


@contextmanager
def _parallel_map(threads: int) -> Iterator[ParallelMap]:
    """Once the block is left, as by Ctrl-C, a map that is still running fails at its next item."""
    pool = ThreadPoolExecutor(threads)

    def parallel_map(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        pending: deque[Future[Any]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    try:
        yield parallel_map
    finally:
        pool.shutdown(cancel_futures=True)


def _suggest_types(plan: ReadPlan) -> None:
    added = (SOURCE_FILE, SOURCE_ROW) if plan.options.source_columns else ()
    types = {field.name: type_name(field.type) for field in plan.schema if field.name not in added}
    settings = {"columns": list(types), "types": types}
    if json_columns := plan.files[0].findings.json_columns:
        settings["json_columns"] = [*plan.options.json_columns, *json_columns]
    warn(
        "This input was parsed once just to find its types. To spare that, give "
        + ", ".join(f"{key}: {json.dumps(value)}" for key, value in settings.items())
    )
