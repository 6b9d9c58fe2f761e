"""Files in S3, and any URL that the loader reads, through `pyarrow.fs`. Reading them needs no Beam."""

import re
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import TYPE_CHECKING, BinaryIO, cast

import pyarrow as pa
import xxhash
from pyarrow import fs

from beam_tensor.storage.buckets import ATTEMPTS, locate
from beam_tensor.storage.remote_files import Download, Upload
from beam_tensor.storage.store import AccessDenied, Entry

if TYPE_CHECKING:
    from beam_tensor.storage.beam_store import BeamStore

_LISTINGS_AT_ONCE = 16
_KEPT_OPEN = 4096
# S3 copies no more in one request, and is all but silent until it has finished.
_LARGEST_COPY_BYTES, _COPY_SECONDS = 5 * 10**9, 1800
_ESCAPED = re.compile(r"\[([*?[])\]")  # as `glob.escape` writes it
_REFUSED = re.compile(r"ACCESS_DENIED|ACCESS_KEY_ID|SIGNATURE_DOES_NOT_MATCH|PERMISSION_DENIED")


class UrlStore:
    def file(self, path: str) -> Entry | None:
        with _os_errors():
            system, inner = locate(path)
            info = system.get_file_info(inner)
        return Entry(path, info.size) if info.is_file else None

    def walk(self, folder: str) -> list[Entry]:
        # Hadoop marks a folder with an empty object.
        found = _list(folder, recursive=True)
        return [Entry(path, info.size) for path, info in found if info.is_file and not path.endswith("_$folder$")]

    def glob(self, pattern: str) -> list[Entry]:
        names = re.sub(r"/\*\*(?=[^/])", "/**/*", pattern).split("/")  # Beam's users write **.parquet
        depth = next((at for at, name in enumerate(names) if re.search(r"[*?[]", _ESCAPED.sub("", name))), None)
        root = _ESCAPED.sub(r"\1", "/".join(names[:depth]))
        if depth is None:
            return [file] if (file := self.file(root)) else self.walk(root)
        found = self.walk(root) if names[depth].startswith("*") else self._walk_matching(root, names[depth])
        return [file for file in found if _matches(file.path.split("/")[depth:], names[depth:])]

    def _walk_matching(self, folder: str, pattern: str) -> list[Entry]:
        """List only what a name such as `2024-05-*` picks, since the folder may hold years."""
        picked = [(path, info) for path, info in _list(folder, recursive=False) if fnmatchcase(info.base_name, pattern)]
        with ThreadPoolExecutor(_LISTINGS_AT_ONCE) as pool:
            below = pool.map(self.walk, [path for path, info in picked if not info.is_file])
        files = [Entry(path, info.size) for path, info in picked if info.is_file and not path.endswith("_$folder$")]
        return files + [file for listing in below for file in listing]

    def stamp(self, path: str) -> int:
        # S3 gives times in whole seconds, so its ETag is the safer sign.
        with _os_errors():
            system, inner = locate(path)
            with system.open_input_file(inner) as file:
                facts, size = file.metadata(), file.size()
            sign = facts.get("ETag") or f"{size} {system.get_file_info(inner).mtime_ns}".encode()
        return xxhash.xxh32_intdigest(sign)

    def open(self, path: str, mapped: bool = False) -> pa.NativeFile:
        file = _Object(path)
        return pa.PythonFile(Download(file.fetch, file.size), "r")

    def read_range(self, path: str, offset: int, size: int) -> pa.Buffer:
        return pa.py_buffer(_kept_open(path).fetch(offset, size))

    def create(self, path: str) -> BinaryIO:
        _beam().check_installed(path)  # now, and not when the job comes to rename its files
        with _os_errors():
            system, inner = locate(path)
            return cast(BinaryIO, Upload(system.open_output_stream(inner, compression=None), _os_errors))

    def sync(self, path: str) -> None:
        """An object is durable once it is closed."""

    def rename(self, moves: Sequence[tuple[str, str]]) -> None:
        for source, target in moves:
            self._copy(source, target)
        self.delete([source for source, _ in moves])

    def _copy(self, source: str, target: str) -> None:
        try:
            with _os_errors():
                system, inner = locate(source, silence_seconds=_COPY_SECONDS)
                system.copy_file(inner, locate(target)[1])
        except OSError as error:
            if not (file := self.file(source)):
                raise FileNotFoundError(f"{source} is gone") from error
            if file.size <= _LARGEST_COPY_BYTES:
                raise
            _beam().rename([(source, target)])  # which copies in parts

    def delete(self, paths: Sequence[str]) -> None:
        # pyarrow makes three requests for each file, and leaves an empty object in place of its folder.
        # Beam makes one for a thousand files.
        _beam().delete(paths)

    def remove_if_empty(self, folder: str) -> None:
        """An object store has no folders."""

    def lock(self, folder: str) -> AbstractContextManager[None]:
        return nullcontext()


def _beam() -> "BeamStore":
    from beam_tensor.storage.beam_store import BeamStore

    return BeamStore()


def _list(folder: str, recursive: bool) -> list[tuple[str, fs.FileInfo]]:
    with _os_errors():
        system, inner = locate(folder)
        found = system.get_file_info(fs.FileSelector(inner, allow_not_found=True, recursive=recursive))
    return [(folder + info.path.removeprefix(inner), info) for info in found]


def _matches(names: Sequence[str], patterns: Sequence[str]) -> bool:
    """Tell whether a path, or a folder above it, matches. `**` stands for any number of folders."""
    if not patterns or not names:
        return not patterns
    if patterns[0] == "**":
        return any(_matches(names[skip:], patterns[1:]) for skip in range(len(names)))
    return fnmatchcase(names[0], patterns[0]) and _matches(names[1:], patterns[1:])


class _Object:
    def __init__(self, path: str) -> None:
        self._path, self._system = path, None
        with _os_errors():
            self.size = int(self._opened().size())

    def _opened(self) -> pa.NativeFile:
        """Open the file again after a fork, or when the credentials have been renewed."""
        system, inner = locate(self._path)
        if system is not self._system:
            self._file, self._system = system.open_input_file(inner), system
        return self._file

    def fetch(self, offset: int, size: int, attempt: int = 1) -> bytes:
        """pyarrow retries by itself, unless S3's error page, such as "slow down", is longer than the range."""
        with _os_errors():
            try:
                return bytes(self._opened().read_at(size, offset))
            except OSError as error:
                if attempt == ATTEMPTS or "Failed to flush response stream" not in str(error):
                    raise
        time.sleep(0.1 * 2**attempt)
        return self.fetch(offset, size, attempt + 1)


# Opening asks for the size, which would double the requests for ranges. On S3 an open file holds no connection.
_kept_open = lru_cache(_KEPT_OPEN)(_Object)


@contextmanager
def _os_errors() -> Iterator[None]:
    """Keep the server's own words, which an error number would hide, and tell a refusal from other failures."""
    try:
        yield
    except (OSError, pa.ArrowException) as error:
        reason = getattr(error, "strerror", None) or str(error)
        if _REFUSED.search(reason):
            raise AccessDenied(f"access denied: {reason}") from error
        raise (FileNotFoundError if isinstance(error, FileNotFoundError) else OSError)(reason) from error
