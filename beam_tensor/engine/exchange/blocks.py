"""Blocks: a batch of rows and its metadata, as the bytes that a GroupByKey carries or a reference to a spill file."""

import os
import pickle
import struct
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any, cast

import pyarrow as pa
import xxhash

from beam_tensor.arrow.dictionaries import with_dictionaries, without_dictionaries
from beam_tensor.arrow.ragged import combined
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.engine.exchange.spool import Spool, read_spilt
from beam_tensor.errors import TensorError
from beam_tensor.storage.store import is_url

# The checksum, the sizes of the metadata and the body, and the offset in a spill file.
# The file's path follows, or else the metadata and the body themselves.
_HEADER = struct.Struct("<QQQq")
_INLINE = -1
_ALIGNMENT = 16
_REQUESTS_AT_ONCE = 8


def as_batch(table: pa.Table) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([combined(column) for column in table.columns], schema=table.schema)


def write_blocks(pieces: Iterable[tuple[pa.RecordBatch, Any]], spool: Spool) -> list[bytes]:
    """Make a block of each batch and its metadata. Spilt ones share one new file, so no retry touches another's."""
    if spool.folder is None:
        return [b"".join([_header(metadata, body, _INLINE), metadata, body]) for metadata, body in _serialise(pieces)]
    blocks, offset = [], 0
    with spool.new_file() as (path, file):
        for metadata, body in _serialise(pieces):
            blocks.append(_header(metadata, body, offset) + os.fsencode(path))
            offset += file.write(metadata) + file.write(body)
    return blocks


def read_block(block: bytes) -> tuple[pa.RecordBatch, Any]:
    checksum, metadata_size, body_size, offset = _HEADER.unpack_from(block)
    if (path := _path_in(block)) is None:
        data = pa.py_buffer(block).slice(_HEADER.size)
    else:
        data = read_spilt(path, offset, metadata_size + body_size)
    if data.size != metadata_size + body_size or xxhash.xxh3_64_intdigest(data) != checksum:
        raise TensorError("Rows were damaged on their way between two stages. Check the disk, and run the job again.")
    schema, metadata = pickle.loads(data.slice(0, metadata_size))
    return pa.ipc.read_record_batch(data.slice(metadata_size), _read_schema(schema)), metadata


def read_blocks(blocks: Iterable[bytes]) -> Iterator[tuple[pa.RecordBatch, Any]]:
    """An object store takes tens of milliseconds to answer, so several of its pieces are asked for at once."""
    blocks = list(blocks)
    is_remote = any(is_url(_path_in(block) or "") for block in blocks)
    return _requesters(os.getpid()).map(read_block, blocks) if is_remote else map(read_block, blocks)


def write_chunk(chunk: Chunk, spool: Spool) -> bytes:
    table, dictionaries = without_dictionaries(chunk.table)  # which a serialised batch would lack
    return write_blocks([(as_batch(table), (replace(chunk, table=pa.table({})), dictionaries))], spool)[0]


def read_chunk(block: bytes) -> Chunk:
    batch, (chunk, dictionaries) = read_block(block)
    return replace(cast(Chunk, chunk), table=with_dictionaries(pa.Table.from_batches([batch]), dictionaries))


def _path_in(block: bytes) -> str | None:
    return None if _HEADER.unpack_from(block)[-1] == _INLINE else os.fsdecode(block[_HEADER.size :])


@cache
def _requesters(process: int) -> ThreadPoolExecutor:
    """The threads are kept, since each has a client of its own. A forked process needs new ones."""
    return ThreadPoolExecutor(_REQUESTS_AT_ONCE)


def _serialise(pieces: Iterable[tuple[pa.RecordBatch, Any]]) -> Iterator[tuple[bytes, pa.Buffer]]:
    schema, encoded_schema = None, b""
    for batch, metadata in pieces:
        if schema is None or not batch.schema.equals(schema, check_metadata=True):
            schema, encoded_schema = batch.schema, batch.schema.serialize().to_pybytes()
        pickled = pickle.dumps((encoded_schema, metadata))
        yield pickled + bytes(-len(pickled) % _ALIGNMENT), batch.serialize()


def _header(metadata: bytes, body: pa.Buffer, offset: int) -> bytes:
    hasher = xxhash.xxh3_64(metadata)
    hasher.update(body)
    return _HEADER.pack(hasher.intdigest(), len(metadata), body.size, offset)


@lru_cache(maxsize=64)
def _read_schema(encoded: bytes) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(encoded))
