"""Opening a file, which its name may say is compressed."""

import io
import lzma
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import pyarrow as pa
import zstandard

from beam_tensor.storage.inputs.fragments import FileSource

_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".zstd": "zstd", ".lz4": "lz4", ".xz": "xz"}
# Decompressors ask for little at a time, and each request to an object store is a round trip.
_BUFFER_BYTES = 1 << 20
_ZSTD_STEP_BYTES = 8 << 10
USUAL_COMPRESSION = 5


# Planning asks many times in a row about each file.
@lru_cache(maxsize=64)
def codec_of(path: str) -> str | None:
    return _CODECS.get(posixpath.splitext(path)[1].lower())


@lru_cache(maxsize=64)
def suffix_of(path: str) -> str:
    """
    >>> suffix_of("events.CSV.gz")
    '.csv'
    """
    return posixpath.splitext(posixpath.splitext(path)[0] if codec_of(path) else path)[1].lower()


@contextmanager
def decompressed(file: FileSource, codec: str | None = None) -> Iterator[Any]:
    codec = codec or codec_of(file.path)
    with file.open() as raw:
        if codec is None:
            yield raw
            return
        source = pa.BufferedInputStream(raw, _BUFFER_BYTES)
        try:
            if codec == "zstd":
                yield io.BufferedReader(_ZstdReader(source))
            else:
                yield lzma.open(source) if codec == "xz" else pa.CompressedInputStream(source, codec)  # noqa: SIM115
        except (lzma.LZMAError, zstandard.ZstdError, EOFError) as error:
            raise OSError(str(error)) from error


class _ZstdReader(io.RawIOBase):
    """Arrow refuses the window of `zstd --long=31`, and zstandard's own reader does not notice a file cut short."""

    def __init__(self, source: pa.NativeFile) -> None:
        self._parts, self._held = _zstd_parts(source), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, out: Any) -> int:
        self._held = self._held or memoryview(next(self._parts, b""))
        size = min(len(out), len(self._held))
        out[:size], self._held = self._held[:size], self._held[size:]
        return size


def _zstd_parts(source: pa.NativeFile) -> Iterator[bytes]:
    decompressor, frame, data = zstandard.ZstdDecompressor(max_window_size=1 << 31), None, b""
    while data := data or source.read(_ZSTD_STEP_BYTES):
        frame = frame or decompressor.decompressobj()
        if part := frame.decompress(data):
            yield part
        data, frame = (frame.unused_data, None) if frame.eof else (b"", frame)
    if frame:
        raise EOFError("the last zstd frame does not end")
