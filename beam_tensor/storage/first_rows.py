"""Planning a read of an input's first rows, without parsing the rest of a large text file for its types."""

import json
import posixpath
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, cast

import pyarrow as pa

from beam_tensor.errors import TensorError
from beam_tensor.storage.inputs.compression import codec_of, decompressed, suffix_of
from beam_tensor.storage.inputs.counting import counted_here
from beam_tensor.storage.inputs.formats import TEXT_SUFFIXES, reading
from beam_tensor.storage.inputs.fragments import FileSource
from beam_tensor.storage.inputs.json_files import ARRAY_OF_OBJECTS
from beam_tensor.storage.inputs.listing import Listed
from beam_tensor.storage.inputs.options import ReadOptions
from beam_tensor.storage.inputs.plan import ReadPlan, count_rows, plan_files
from beam_tensor.storage.inputs.shards import is_shard
from beam_tensor.storage.store import Store

_FIRST_BYTES = 1 << 20
_ROW_FORMATS = ("jsonl", "csv", "tsv", "json", "text")
_ROW_SUFFIXES = (*TEXT_SUFFIXES, ".json", ".txt")


@dataclass(frozen=True, eq=False)
class _WithStarts:
    """A store in which some files have given way to their decompressed starts."""

    store: Store
    starts: Mapping[str, bytes]

    def open(self, path: str, mapped: bool = False) -> pa.NativeFile:
        return pa.BufferReader(self.starts[path]) if path in self.starts else self.store.open(path, mapped)

    def stamp(self, path: str) -> int:
        return 0 if path in self.starts else self.store.stamp(path)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.store, name)


def plan_first_rows(
    store: Store, listed: Sequence[Listed], options: ReadOptions, rows: int, chunk_bytes: int
) -> tuple[Store, ReadPlan]:
    """Return a plan of at least `rows` rows, if there are so many, and the store to read it from."""

    def plan(store: Store, files: Sequence[Listed]) -> ReadPlan:
        return counted_here(store, plan_files(store, files, options, chunk_bytes), chunk_bytes)

    size = _FIRST_BYTES
    while True:
        files, starts = _first_bytes(store, listed, options, size)
        shortened = cast(Store, _WithStarts(store, starts))
        is_whole = not starts and len(files) == len(listed)
        try:
            planned = plan(shortened, files)
        except TensorError:
            if is_whole:
                raise
            return store, plan(store, listed)  # the cut may be to blame, and only the whole input can tell
        if is_whole or (found := count_rows(planned.files)) >= rows:
            return shortened, planned
        size = int(size * min(32, 1.5 * rows / max(1, found)))


def _first_bytes(
    store: Store, listed: Sequence[Listed], options: ReadOptions, size: int
) -> tuple[list[Listed], dict[str, bytes]]:
    """Return the files that hold about `size` bytes, and the start of the last if that is text which goes on."""
    files: list[Listed] = []
    for file in listed:
        if size <= 0:
            break
        if options.format:
            is_text = options.format in _ROW_FORMATS
        else:  # an output's shard is read by the blocks in its manifest, so it must stay whole
            is_text = suffix_of(file.path) in _ROW_SUFFIXES and not is_shard(FileSource(store, file.path, options))
        if is_text:
            with reading(file.path), decompressed(FileSource(store, file.path, options)) as text:
                start = bytes(text.read(size + 1))
            if len(start) > size:
                is_csv = options.format in ("csv", "tsv") or suffix_of(file.path) in (".csv", ".tsv")
                if not (start := _whole_rows(start, is_csv, options.format)) and files:
                    break
                if start:
                    path = posixpath.splitext(file.path)[0] if codec_of(file.path) else file.path
                    return [*files, file._replace(path=path, size=len(start))], {path: start}
        files.append(file)
        size -= len(start) if is_text and start else file.size
    return files, {}


def _whole_rows(start: bytes, is_csv: bool, format: str | None) -> bytes:
    """Cut off the last row, which is unfinished.

    >>> _whole_rows(b'a\\n"b\\nc', True, None), _whole_rows(b'[{"a": 1}, {"a": 2}, {"a', False, None)
    (b'a\\n', b'[{"a": 1}, {"a": 2}]')
    """
    if not is_csv and format != "text" and ARRAY_OF_OBJECTS.match(start) and (array := _whole_objects(start)):
        return array
    end = start.rfind(b"\n") + 1
    quotes = start.count(b'"', 0, end) if is_csv else 0
    while quotes % 2 and end:
        before = start.rfind(b"\n", 0, end - 1) + 1
        quotes, end = quotes - start.count(b'"', before, end), before
    # A stray quote, as in 12", leaves no line with an even count after it.
    return start[: end if 2 * end > len(start) or len(start) < _FIRST_BYTES else start.rfind(b"\n") + 1]


def _whole_objects(start: bytes) -> bytes:
    text, decoder, end = start.decode("latin-1"), json.JSONDecoder(), 0
    with suppress(ValueError):
        while True:
            end = decoder.raw_decode(text, text.index("{", end))[1]
    return start[:end] + b"]" if end else b""
