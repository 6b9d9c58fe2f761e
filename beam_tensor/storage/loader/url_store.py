"""Reading URLs through pyarrow's file systems, since a trainer should not have to import Beam."""

import os
from functools import lru_cache

import pyarrow as pa
import xxhash
from pyarrow import fs

from beam_tensor.errors import TensorError
from beam_tensor.storage.store import Entry


class UrlStore:
    def file(self, path: str) -> Entry | None:
        system, inner = _locate(path)
        info = system.get_file_info(inner)
        return Entry(path, info.size) if info.is_file else None

    def walk(self, folder: str) -> list[Entry]:
        system, inner = _locate(folder)
        found = system.get_file_info(fs.FileSelector(inner, allow_not_found=True, recursive=True))
        return [Entry(folder + info.path.removeprefix(inner), info.size) for info in found if info.is_file]

    def stamp(self, path: str) -> int:
        system, inner = _locate(path)
        info = system.get_file_info(inner)
        return xxhash.xxh32_intdigest(f"{info.size} {info.mtime_ns}".encode())

    def open(self, path: str, mapped: bool = False) -> pa.NativeFile:
        system, inner = _locate(path)
        return system.open_input_file(inner)


def _locate(url: str) -> tuple[fs.FileSystem, str]:
    # Only the bucket is parsed as a URL: a key may hold spaces and percent signs.
    scheme, _, rest = url.partition("://")
    bucket, slash, key = rest.partition("/")
    system, root = _connect(f"{scheme}://{bucket}/", os.getpid())
    return system, root.rstrip("/") + slash + key


@lru_cache(maxsize=16)
def _connect(root: str, process: int) -> tuple[fs.FileSystem, str]:
    """Keyed by process, so that a forked worker does not share its parent's connections."""
    try:
        system, path = fs.FileSystem.from_uri(root)
    except (ValueError, ImportError, pa.ArrowException) as error:
        raise TensorError(f"pyarrow has no file system for {root}. Copy the output to a local folder.") from error
    return system, path
