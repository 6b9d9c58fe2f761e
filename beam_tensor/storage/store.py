"""The few things that reading and writing need from a file system, and the local one."""

import fcntl
import glob
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import BinaryIO, NamedTuple, Protocol

import pyarrow as pa
import xxhash

from beam_tensor.errors import TensorError


class Entry(NamedTuple):
    path: str
    size: int


class ReadableStore(Protocol):
    """Paths are absolute or URLs, and use forward slashes. Failures are `OSError`."""

    def file(self, path: str) -> Entry | None:
        """Return the file of exactly this name, if there is one."""

    def walk(self, folder: str) -> list[Entry]:
        """Return every file below a folder, which need not exist."""

    def stamp(self, path: str) -> int:
        """Return a number that changes when the file does."""

    def open(self, path: str, mapped: bool = False) -> pa.NativeFile:
        """Open a file for reading at any offset: memory-mapped, if that is asked for and possible."""


class Store(ReadableStore, Protocol):
    def glob(self, pattern: str) -> list[Entry]:
        """Return the files that match a pattern or lie below a folder that does."""

    def create(self, path: str) -> BinaryIO:
        """Open a file for writing, making its folder if need be."""

    def rename(self, moves: Sequence[tuple[str, str]]) -> None:
        """Give files new names, replacing what had them. A file appears whole under its new name or not at all."""

    def delete(self, paths: Sequence[str]) -> None:
        """Remove files. One that is already gone is no error."""

    def lock(self, folder: str) -> AbstractContextManager[None]:
        """Keep out others that lock the same folder, where the file system can."""


def is_url(path: str) -> bool:
    return "://" in path


def absolute(path: str | os.PathLike[str]) -> str:
    """Return a path that means the same to a worker with another working folder."""
    text = os.fspath(path).removeprefix("file://")
    return text.rstrip("/") if is_url(text) else os.path.abspath(os.path.expanduser(text))


@contextmanager
def explained(action: str, mend: str) -> Iterator[None]:
    """Turn a failure of the file system into a one-line error."""
    try:
        yield
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else str(error).splitlines()[0]
        raise TensorError(f"Cannot {action}: {reason}. {mend}") from error


class LocalStore:
    def file(self, path: str) -> Entry | None:
        try:
            status = os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        return None if stat.S_ISDIR(status.st_mode) else Entry(path, status.st_size)

    def walk(self, folder: str) -> list[Entry]:
        return list(self._walk(folder, ())) if os.path.isdir(folder) else []

    def _walk(self, folder: str, above: tuple[str, ...]) -> Iterator[Entry]:
        if (real := os.path.realpath(folder)) in above:  # a link back up the tree
            return
        for entry in os.scandir(folder):
            if entry.is_dir():
                yield from self._walk(entry.path, (*above, real))
            else:
                # A broken link is listed, so that opening it fails aloud.
                yield self.file(entry.path) or Entry(entry.path, 0)

    def glob(self, pattern: str) -> list[Entry]:
        entries = []
        for path in glob.glob(pattern, recursive=True):
            entries += [file] if (file := self.file(path)) else self.walk(path)
        return entries

    def stamp(self, path: str) -> int:
        status = os.stat(path)
        return xxhash.xxh32_intdigest(f"{status.st_size} {status.st_mtime_ns}".encode())

    def open(self, path: str, mapped: bool = False) -> pa.NativeFile:
        return pa.memory_map(path) if mapped else pa.OSFile(path)

    def create(self, path: str) -> BinaryIO:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        return open(path, "wb")

    def rename(self, moves: Sequence[tuple[str, str]]) -> None:
        for source, target in moves:
            os.replace(source, target)

    def delete(self, paths: Sequence[str]) -> None:
        for path in paths:
            with suppress(FileNotFoundError):
                os.unlink(path)

    @contextmanager
    def lock(self, folder: str) -> Iterator[None]:
        os.makedirs(folder, exist_ok=True)
        descriptor = lock_folder(folder, wait=True)
        try:
            yield
        finally:
            os.close(descriptor)


def lock_folder(folder: str, wait: bool) -> int:
    """Lock a folder until the returned descriptor is closed or the process dies. Raises `BlockingIOError` if held."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        os.close(descriptor)
        raise
    except OSError:  # some network file systems have no locks
        if not wait:
            os.close(descriptor)
            raise
    return descriptor
