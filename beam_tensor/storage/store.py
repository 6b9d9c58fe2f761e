"""The few things that reading and writing need from a file system, and the local one."""

import errno
import fcntl
import glob
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import BinaryIO, NamedTuple, Protocol

import pyarrow as pa
import xxhash

from beam_tensor.errors import TensorError

_SMALL_READ_BYTES = 1 << 20


class AccessDenied(PermissionError):
    """An object store's refusal."""


class Entry(NamedTuple):
    path: str
    size: int


class ReadableStore(Protocol):
    """Paths are absolute or URLs, use forward slashes, and are never patterns. Failures are `OSError`."""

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

    def read_range(self, path: str, offset: int, size: int) -> pa.Buffer:
        """Read a part of a file that is never written again."""

    def create(self, path: str) -> BinaryIO:
        """Open a file for writing, making its folder if need be."""

    def sync(self, path: str) -> None:
        """Make a file that was written survive a power cut, as renames and deletes do by themselves."""

    def rename(self, moves: Sequence[tuple[str, str]]) -> None:
        """Give files new names, replacing what had them. A file appears whole under its new name or not at all.

        A source that is gone raises `FileNotFoundError`, and leaves the others moved or not.
        """

    def delete(self, paths: Sequence[str]) -> None:
        """Remove files. One that is already gone is no error."""

    def remove_if_empty(self, folder: str) -> None: ...

    def lock(self, folder: str) -> AbstractContextManager[None]:
        """Keep out others that lock the same folder, where the file system can."""


# Gives the store that holds a path.
Stores = Callable[[str], Store]


def is_url(path: str) -> bool:
    return "://" in path


def without_credentials(text: str) -> str:
    """
    >>> without_credentials("s3://key:secret@bucket/a@b")
    's3://bucket/a@b'
    """
    return re.sub(r"^([\w+.-]+://)[^/\s:]*:[^/\s]*@", r"\1", text)


def is_hidden(relative_path: str) -> bool:
    """Tell whether readers of a folder pass over this file below it."""
    *folders, name = relative_path.split("/")
    # A folder such as _source=web spells out a column.
    return name.startswith(("_", ".")) or any(
        folder.startswith(".") or (folder.startswith("_") and "=" not in folder) for folder in folders
    )


def absolute(path: str | os.PathLike[str]) -> str:
    """Return a path that means the same to a worker with another working folder."""
    text = os.fspath(path).removeprefix("file://")
    return text.rstrip("/") if is_url(text) else os.path.abspath(os.path.expanduser(text))


def read_if_present(store: ReadableStore, path: str) -> bytes | None:
    with suppress(FileNotFoundError):
        if store.file(path):
            with store.open(path) as file:
                return bytes(file.read())
    return None


@contextmanager
def explained(action: str, mend: str) -> Iterator[None]:
    """Turn a failure of the file system into a one-line error."""
    try:
        yield
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else str(error).partition("\n")[0].rstrip(".")
        if isinstance(error, AccessDenied):
            mend = "Give the job's credentials that access, or choose another path."
        raise TensorError(f"Cannot {action}: {reason}. {mend}") from error


class LocalStore:
    """Opens files with pyarrow, and leaves the rest to `os`.

    pyarrow's local file system cannot flush or lock, fails on a name that is not UTF-8, and passes over a broken link.
    """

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
        return pa.memory_map(os.fsencode(path)) if mapped else pa.OSFile(os.fsencode(path))

    def read_range(self, path: str, offset: int, size: int) -> pa.Buffer:
        if size > _SMALL_READ_BYTES:
            with self.open(path) as file:
                file.seek(offset)
                return file.read_buffer(size)
        # An exchange reads many small pieces, and this way hands the GIL over half as often for each.
        descriptor = os.open(path, os.O_RDONLY)
        try:
            return pa.py_buffer(os.pread(descriptor, size, offset))
        finally:
            os.close(descriptor)

    def create(self, path: str) -> BinaryIO:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        return open(path, "wb")

    def sync(self, path: str) -> None:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS):  # a file system that cannot
                raise
        finally:
            os.close(descriptor)

    def rename(self, moves: Sequence[tuple[str, str]]) -> None:
        for source, target in moves:
            os.replace(source, target)
        self._sync_folders_of(target for _, target in moves)

    def delete(self, paths: Sequence[str]) -> None:
        for path in paths:
            with suppress(FileNotFoundError):
                os.unlink(path)
        self._sync_folders_of(paths)

    def _sync_folders_of(self, paths: Iterable[str]) -> None:
        for folder in set(map(os.path.dirname, paths)):
            with suppress(FileNotFoundError):
                self.sync(folder)

    def remove_if_empty(self, folder: str) -> None:
        with suppress(OSError):
            os.rmdir(folder)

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
