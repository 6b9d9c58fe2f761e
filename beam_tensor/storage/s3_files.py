"""What the store uses of Beam's S3 file system, with a client that is kept.

Beam makes a new one for every operation, and that takes a tenth of a second with the GIL held.
"""

import copy
import os
import threading
from collections.abc import Iterator, Sequence
from typing import Any

from apache_beam.io.aws.s3io import S3IO, parse_s3_path
from apache_beam.io.filesystem import BeamIOError, FileMetadata

# One for each thread, since a client that more than ten threads share warns of its connections.
_kept = threading.local()


class S3Files:
    def __init__(self, options: Any) -> None:
        settings = options, os.getpid(), {name: os.environ[name] for name in os.environ if name.startswith("AWS_")}
        if getattr(_kept, "settings", None) != settings:
            _kept.client, _kept.settings = S3IO(options=options).client, settings
        # The copy shares boto's client, and keeps its own place in a download.
        self._s3 = S3IO(client=copy.copy(_kept.client))
        self.exists, self.size, self.checksum = self._s3.exists, self._s3.size, self._s3.checksum

    def scheme(self) -> str:
        return "s3"

    def _list(self, prefix: str) -> Iterator[FileMetadata]:
        return (FileMetadata(path, size) for path, size in self._s3.list_files(prefix))

    def open(self, path: str, compression_type: Any) -> Any:
        return self._s3.open(path, "rb")

    def read_range(self, path: str, offset: int, size: int) -> bytes:
        """Beam would ask for the object's size first, and then for all the rest of it."""
        bucket, key = parse_s3_path(path)
        answer = self._s3.client.client.get_object(Bucket=bucket, Key=key, Range=f"bytes={offset}-{offset + size - 1}")
        return bytes(answer["Body"].read())

    def create(self, path: str, compression_type: Any) -> Any:
        return self._s3.open(path, "wb")

    def rename(self, sources: Sequence[str], targets: Sequence[str]) -> None:
        results = self._s3.rename_files(list(zip(sources, targets, strict=True)))
        _raise_any({(source, target): error for source, target, error in results})

    def delete(self, paths: Sequence[str]) -> None:
        _raise_any(self._s3.delete_paths(paths))


def _raise_any(errors: dict[Any, Exception | None]) -> None:
    if failures := {path: error for path, error in errors.items() if error is not None}:
        raise BeamIOError("Operation failed", failures)
