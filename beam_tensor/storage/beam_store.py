"""Files through Beam's FileSystems, so that object stores see the pipeline's options."""

import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from http import HTTPStatus
from typing import Any, BinaryIO

import pyarrow as pa
import xxhash
from apache_beam.io.filesystem import BeamIOError, CompressionTypes, FileMetadata
from apache_beam.io.filesystemio import DownloaderStream
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.options.value_provider import RuntimeValueProvider

from beam_tensor.errors import TensorError
from beam_tensor.storage.s3_files import S3Files
from beam_tensor.storage.store import AccessDenied, Entry

# Beam's S3 uploader copies all that it holds on every write, until it has the 5 MB that a part needs.
_UPLOAD_BYTES = 8 << 20


class BeamStore:
    def __init__(self) -> None:
        # Outside a pipeline, and in a worker of Beam's bare pool, there are no options. S3 refuses to work without.
        if FileSystems._pipeline_options is None and RuntimeValueProvider.runtime_options is None:
            FileSystems.set_options(PipelineOptions([]))

    def __reduce__(self) -> tuple[type["BeamStore"], tuple[()]]:
        return BeamStore, ()  # so that a worker runs the check above

    def file(self, path: str) -> Entry | None:
        with _os_errors():
            system = _file_system(path)
            is_bucket = path.count("/") < 3
            return Entry(path, system.size(path)) if not is_bucket and system.exists(path) else None

    def walk(self, folder: str) -> list[Entry]:
        with _os_errors():
            # What Beam makes public takes only patterns, and lists everything that starts as the pattern does.
            return _entries(_file_system(folder)._list(f"{folder}/"))

    def glob(self, pattern: str) -> list[Entry]:
        # To Beam, **/ stands for at least one folder.
        return self._match([form + below for form in {pattern, pattern.replace("**/", "")} for below in ("", "/**")])

    def stamp(self, path: str) -> int:
        with _os_errors():
            return xxhash.xxh32_intdigest(str(_file_system(path).checksum(path)).encode())

    def open(self, path: str, mapped: bool = False) -> pa.NativeFile:
        with _os_errors():
            # Without Beam's 16 MB of read-ahead, which would be fetched for every footer.
            system = _file_system(path)
            if system.scheme() == "gs":
                file = system._gcsIO().open(path, "rb", read_buffer_size=1)
            else:
                file = system.open(path, compression_type=CompressionTypes.UNCOMPRESSED)
                if isinstance(file, io.BufferedReader) and isinstance(file.raw, DownloaderStream):
                    file = file.detach()
            return pa.PythonFile(_Guarded(file), "r")

    def read_range(self, path: str, offset: int, size: int) -> bytes:
        with _os_errors():
            if isinstance(system := _file_system(path), S3Files):
                return system.read_range(path, offset, size)
        with self.open(path) as file:
            return bytes(file.read_at(size, offset))

    def create(self, path: str) -> BinaryIO:
        with _os_errors():
            file: Any = _Guarded(_file_system(path).create(path, compression_type=CompressionTypes.UNCOMPRESSED))
            return io.BufferedWriter(file, _UPLOAD_BYTES)

    def sync(self, path: str) -> None:
        """An object is durable once it is closed."""

    def rename(self, moves: Sequence[tuple[str, str]]) -> None:
        if moves:
            with _os_errors():
                _file_system(moves[0][0]).rename([source for source, _ in moves], [target for _, target in moves])

    def delete(self, paths: Sequence[str]) -> None:
        if not paths:
            return
        with _os_errors():
            system = _file_system(paths[0])
            if system.scheme() != "gs":
                system.delete(list(paths))
            # Beam's own delete would take each name for a pattern, and make three requests for it.
            elif failures := {path: status for path, status in system._gcsIO().delete_batch(list(paths)) if status}:
                raise BeamIOError("Delete operation failed", failures)

    def remove_if_empty(self, folder: str) -> None:
        """An object store has no folders."""

    def lock(self, folder: str) -> AbstractContextManager[None]:
        return nullcontext()

    def _match(self, patterns: list[str]) -> list[Entry]:
        with _os_errors():
            return _entries(file for result in FileSystems.match(patterns) for file in result.metadata_list)


def _entries(files: Iterable[FileMetadata]) -> list[Entry]:
    # Some tools mark a folder with an empty object.
    return [Entry(file.path, file.size_in_bytes) for file in files if not file.path.endswith(("/", "_$folder$"))]


class _Guarded(io.RawIOBase):
    """A file whose failures are `OSError`, whichever cloud client raised them."""

    def __init__(self, file: Any) -> None:
        self._file = file

    def readable(self) -> bool:
        return bool(self._file.readable())

    def writable(self) -> bool:
        return bool(self._file.writable())

    def seekable(self) -> bool:
        return self.readable()

    def read(self, size: int = -1) -> Any:
        with _os_errors():
            return self._file.read(size)

    def write(self, data: Any) -> int:
        with _os_errors():
            self._file.write(data)
        return len(data)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        with _os_errors():
            return int(self._file.seek(offset, whence))

    def tell(self) -> int:
        return int(self._file.tell())

    def close(self) -> None:
        super().close()
        with _os_errors():
            self._file.close()


def _file_system(path: str) -> Any:
    try:
        system = FileSystems.get_filesystem(path)
    except ValueError as error:
        raise TensorError(
            f"No file system is installed for {path}. Install beam-tensor[gcp] for gs:// or beam-tensor[aws] for s3://."
        ) from error
    return S3Files(system._options) if system.scheme() == "s3" else system


@contextmanager
def _os_errors() -> Iterator[None]:
    try:
        yield
    except (TensorError, FileNotFoundError, PermissionError):
        raise
    except Exception as error:  # each cloud client has exceptions of its own, with no common base
        raise _os_error(error) from error


def _os_error(failure: Any, path: Any = None) -> OSError:
    """Translate a client's exception, or the bare HTTP status that Beam gives for one request of a batch."""
    if isinstance(failure, BeamIOError) and failure.exception_details:
        errors = [_os_error(cause, path) for path, cause in failure.exception_details.items()]
        return min(errors, key=lambda error: isinstance(error, FileNotFoundError))  # the others matter more
    if isinstance(failure, int):
        action = f"delete {path}" if isinstance(path, str) else f"copy and then delete {path[0]}"
        status, reason = failure, f"HTTP {failure} for the request to {action}"
    else:
        response = getattr(failure, "response", None)
        status = getattr(failure, "code", None) or getattr(response, "status_code", 0)
        reason = str(failure) or repr(failure)
        with suppress(AttributeError, ValueError, LookupError, TypeError):
            reason = response.json()["error"]["message"]  # type: ignore[union-attr]  # Google's, without the request
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        return AccessDenied(f"access denied: {reason}")
    missing = status == HTTPStatus.NOT_FOUND or isinstance(failure, FileNotFoundError)
    return FileNotFoundError(reason) if missing else OSError(reason)
