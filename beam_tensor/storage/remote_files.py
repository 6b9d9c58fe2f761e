"""Open files of an object store, whose failures are `OSError` whichever client is behind them."""

import io
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any


class Download(io.RawIOBase):
    """Each read asks `fetch` for just its own bytes, by offset and size."""

    def __init__(self, fetch: Callable[[int, int], bytes], size: int) -> None:
        self._fetch, self._size, self._at = fetch, size, 0

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def read(self, size: int = -1) -> bytes:
        left = self._size - self._at
        data = self._fetch(self._at, left if size < 0 else min(size, left)) if size and left > 0 else b""
        self._at += len(data)
        return data


class Upload(io.RawIOBase):
    """A client may fail at any write, or only at the close. `os_errors` translates what it raises."""

    def __init__(self, stream: Any, os_errors: Callable[[], AbstractContextManager[None]]) -> None:
        self._stream, self._os_errors = stream, os_errors

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        with self._os_errors():
            self._stream.write(data)
        return memoryview(data).nbytes

    def close(self) -> None:
        if not self.closed:
            super().close()
            with self._os_errors():
                self._stream.close()
