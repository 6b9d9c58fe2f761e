"""Reading an output whose shards have no schema of their own, as in JSON Lines. Its manifest describes them."""

import posixpath
from collections.abc import Hashable, Iterator
from contextlib import ExitStack
from functools import lru_cache
from typing import Any, cast

import pyarrow as pa

from beam_tensor.errors import TensorError
from beam_tensor.storage.inputs.fragments import FileMetadata, FileSource, Fragment, ParallelMap, only_rows
from beam_tensor.storage.outputs.formats import FORMATS, RECORD_SUFFIXES
from beam_tensor.storage.outputs.manifest import MANIFEST, SHARD_NAME, Manifest, Shard, read_manifest

_SUFFIXES = (FORMATS["megatron"].suffix, FORMATS["safetensors"].suffix)


def is_shard(file: FileSource) -> bool:
    folder, name = posixpath.split(file.path)
    if not SHARD_NAME.match(name):
        return False
    if name.endswith(RECORD_SUFFIXES):  # these can be read without a manifest too
        return not file.options.json_columns and file.store.file(f"{folder}/{MANIFEST}") is not None
    return name.endswith(_SUFFIXES)


def describe(file: FileSource, fragment_bytes: int, map: ParallelMap) -> FileMetadata:
    manifest, shard = _find(file)
    row_bytes = shard.bytes / max(1, shard.rows)
    fragments = [Fragment(block.number, 0, block.rows, int(block.rows * row_bytes)) for block in shard.blocks]
    return FileMetadata(manifest.decode_schema(), fragments)


def read(
    file: FileSource, schema: pa.Schema, locator: int, skip: int, rows: int, piece_bytes: int
) -> Iterator[pa.Table]:
    manifest, shard = _find(file)
    folder, stored, read_block = (
        posixpath.dirname(file.path),
        manifest.decode_schema(),
        FORMATS[manifest.format].read_block,
    )
    with ExitStack() as stack:
        files = [stack.enter_context(file.store.open(f"{folder}/{part.name}")) for part in shard.files]
        yield from only_rows((read_block(files, stored, block) for block in shard.blocks[locator:]), skip, rows)


def _find(file: FileSource) -> tuple[Manifest, Shard]:
    folder, name = posixpath.split(file.path)
    path = f"{folder}/{MANIFEST}"
    stamp = file.store.stamp(path) if file.store.file(path) else None
    manifest, shards = _manifest(cast(Hashable, file.store), folder, stamp)
    if name not in shards:
        raise TensorError(f"It is not in {path}. Remove it, or run its job again with overwrite.")
    return manifest, shards[name]


@lru_cache(maxsize=2)
def _manifest(store: Any, folder: str, stamp: object) -> tuple[Manifest, dict[str, Shard]]:
    """The stamp keeps the manifest of an output that was written again from being taken for the old one."""
    manifest = read_manifest(store, folder)
    return manifest, {shard.name: shard for shard in manifest.shards}
