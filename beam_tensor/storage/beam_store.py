"""What `pyarrow.fs` lacks, through Beam's FileSystems.

That is deletes in batches, copies in parts, file systems that only Beam knows, and Cloud Storage for jobs. There
pyarrow starts to download a whole file whenever one is opened, and cannot take Beam's chain of accounts to impersonate.
"""

import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import lru_cache, partial
from http import HTTPStatus
from typing import Any, BinaryIO, cast

import pyarrow as pa
import xxhash
from apache_beam.io.aws import s3io
from apache_beam.io.filesystem import BeamIOError, CompressionTypes, FileMetadata
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions, S3Options

from beam_tensor.errors import TensorError
from beam_tensor.storage.remote_files import Download, Upload
from beam_tensor.storage.store import AccessDenied, Entry

_UNCOMPRESSED = CompressionTypes.UNCOMPRESSED  # or Beam would go by the name's suffix


@lru_cache(maxsize=1)  # every request asks, and Beam parses the flags again each time
def s3_arguments(options: PipelineOptions) -> dict[str, Any]:
    """Return the `--s3_*` and `--aws_*` options, under boto3's names."""
    given = options.get_all_options(retain_unknown_options=True)
    if given.get("aws_credentials_secret_manager"):  # the keys are then names of secrets, which Beam fetches
        from apache_beam.io.aws.clients.client_options import get_client_kwargs

        return dict(get_client_kwargs(options, S3Options))

    def setting(name: str) -> Any:
        return given.get(f"s3_{name}") or given.get(f"aws_{name}")

    keys = {f"aws_{name}": setting(name) for name in ("access_key_id", "secret_access_key", "session_token")}
    others = {name: setting(name) for name in ("region_name", "endpoint_url", "verify")}
    return {**keys, **others, "use_ssl": not setting("disable_ssl")}


class BeamStore:
    def check_installed(self, path: str) -> None:
        _file_system(path)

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
        patterns = [form + below for form in {pattern, pattern.replace("**/", "")} for below in ("", "/**")]
        with _os_errors():
            return _entries(file for result in _file_system(pattern).match(patterns) for file in result.metadata_list)

    def stamp(self, path: str) -> int:
        with _os_errors():
            return xxhash.xxh32_intdigest(str(_file_system(path).checksum(path)).encode())

    def open(self, path: str, mapped: bool = False) -> pa.NativeFile:
        with _os_errors():
            system = _file_system(path)
            if system.scheme() == "gs":  # without Beam's 16 MB of read-ahead, which would be fetched for every footer
                file = system._gcsIO().open(path, "rb", read_buffer_size=1)
            else:
                file = system.open(path, compression_type=_UNCOMPRESSED)
            return pa.PythonFile(Download(partial(_fetch, file), file.seek(0, io.SEEK_END)), "r")

    def read_range(self, path: str, offset: int, size: int) -> pa.Buffer:
        with self.open(path) as file:
            return pa.py_buffer(file.read_at(size, offset))

    def create(self, path: str) -> BinaryIO:
        with _os_errors():
            return cast(BinaryIO, Upload(_file_system(path).create(path, compression_type=_UNCOMPRESSED), _os_errors))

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


def _fetch(file: Any, offset: int, size: int) -> bytes:
    with _os_errors():
        file.seek(offset)
        return bytes(file.read(size))


def _entries(files: Iterable[FileMetadata]) -> list[Entry]:
    # Some tools mark a folder with an empty object.
    return [Entry(file.path, file.size_in_bytes) for file in files if not file.path.endswith(("/", "_$folder$"))]


def pipeline_options() -> PipelineOptions:
    # Outside a pipeline, and in a worker of Beam's bare pool, there are no options. S3 refuses to work without.
    if FileSystems._pipeline_options is None:
        FileSystems.set_options(PipelineOptions([]))
    return FileSystems._pipeline_options


def _file_system(path: str) -> Any:
    pipeline_options()
    with suppress(ValueError):
        system = FileSystems.get_filesystem(path)
        if system.scheme() != "s3" or s3io.BOTO3_INSTALLED:
            return system
    raise TensorError(
        f"No file system is installed for {path}. Install beam-tensor[gcp] for gs:// or beam-tensor[aws] for s3://."
    )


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
