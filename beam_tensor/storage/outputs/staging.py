"""Writing files under temporary names.

Each attempt at a file gets a name of its own, so a retried or doubled bundle can harm nothing. Only the attempts
that the runner accepted reach the commit.
"""

import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, BinaryIO, NamedTuple

import pyarrow as pa
import xxhash

from beam_tensor.arrow.conform import conform
from beam_tensor.arrow.ragged import Indices
from beam_tensor.arrow.schemas import PortableSchema
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.summary import Summary, summarise
from beam_tensor.errors import TensorError
from beam_tensor.storage.outputs.folders import TEMPORARY
from beam_tensor.storage.outputs.formats import FORMATS, batch_metadata, batch_offsets
from beam_tensor.storage.outputs.records import no_batches
from beam_tensor.storage.store import Store, explained, is_url


@dataclass(frozen=True)
class Output:
    folder: str
    format: str
    overwrite: bool
    run: str  # tells this job's temporary files from those of another
    shard_bytes: int | None = None  # without it, each chunk is a shard


class StagedFile(NamedTuple):
    name: str
    size: int
    checksum: str


@dataclass(frozen=True)
class StagedShard:
    summary: Summary
    stored: PortableSchema
    files: tuple[StagedFile, ...]
    metadata: Mapping[bytes, bytes] | None = None  # of the shard's schema, which holds its batches
    blocks: tuple[tuple[int, int, int | None], ...] = ()  # the rows, batches and bytes of each, if it was joined


@contextmanager
def writing(folder: str) -> Iterator[None]:
    mend = "Check the bucket's name and the connection" if is_url(folder) else "Make room or permit it"
    with explained(f"write to {folder}", f"{mend}, or choose another output."):
        yield


def check_storable(format: str, schema: pa.Schema, batched: bool = False) -> None:
    """Refuse what the format cannot hold, by writing it with no rows."""
    if batched and FORMATS[format].is_records:
        raise no_batches(format)
    if _failure_to_store(format, schema) is None:
        return
    for field in schema:
        if error := _failure_to_store(format, pa.schema([field])):
            raise TensorError(
                f"WriteTensors: {format} cannot hold column {field.name!r} of type {field.type}. "
                "Leave it out, or set `format` to arrow."
            ) from error


def _failure_to_store(format: str, schema: pa.Schema) -> Exception | None:
    try:
        FORMATS[format].writers[FORMATS[format].suffix](conform(pa.table({}), schema), None, pa.BufferOutputStream())
    except pa.ArrowException as error:
        return error
    return None


def stage(store: Store, output: Output, chunk: Chunk) -> StagedShard:
    schema = FORMATS[output.format].stored_schema(chunk.table)
    files = _write(store, output, conform(chunk.table, schema), chunk.batches)
    return StagedShard(summarise(chunk), PortableSchema(schema), files, batch_metadata(chunk.batches))


def restage(store: Store, output: Output, shard: StagedShard, schema: pa.Schema) -> StagedShard:
    """Write a shard again if the output's schema has turned out wider than its own, so that all shards agree."""
    if shard.stored.schema == schema:
        return shard
    with writing(output.folder), ExitStack() as stack:
        opened = [stack.enter_context(store.open(f"{output.folder}/{file.name}")) for file in shard.files]
        table = FORMATS[output.format].read(opened, shard.stored.schema)
    files = _write(store, output, conform(table, schema), batch_offsets(table.schema.metadata))
    return replace(shard, stored=PortableSchema(schema), files=files)


def stage_file(store: Store, folder: str, run: str, write: Callable[[pa.NativeFile], object]) -> StagedFile:
    name = f"{TEMPORARY}{run}-{uuid.uuid4().hex}"
    with writing(folder):
        with store.create(f"{folder}/{name}") as file:
            hashed = _HashedFile(file)
            with pa.output_stream(pa.PythonFile(hashed, "w"), buffer_size=1 << 16) as sink:
                write(sink)
        store.sync(f"{folder}/{name}")
    return StagedFile(name, hashed.size, hashed.hasher.hexdigest())


def _write(store: Store, output: Output, table: pa.Table, batches: Indices | None) -> tuple[StagedFile, ...]:
    table = table.replace_schema_metadata(batch_metadata(batches))
    try:
        return tuple(
            stage_file(store, output.folder, output.run, partial(write, table, batches))
            for write in FORMATS[output.format].writers.values()
        )
    except pa.ArrowException:
        check_storable(output.format, table.schema)
        raise


class _HashedFile:
    """Takes the checksum of what is written on its way to a file."""

    closed = False

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.hasher, self.size = file, xxhash.xxh3_128(), 0

    def write(self, data: Any) -> None:
        self.hasher.update(data)
        self._file.write(data)
        self.size += len(data)

    def close(self) -> None:
        self.closed = True
