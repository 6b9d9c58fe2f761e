"""Reading the pages of a Parquet column, for the decoders of lists and of text."""

import zlib
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from beam_tensor.kernels.page_runs import Bytes
from beam_tensor.storage.outputs.parquet import thrift

COMPRESSIONS = ("UNCOMPRESSED", "SNAPPY", "ZSTD")
DATA_PAGE, DICTIONARY_PAGE = 0, 2
PLAIN, RLE, DICTIONARY_ENCODINGS = 0, 3, (2, 8)
_HEADER_BYTES = 1 << 10
# A page is decoded whole, and a few bytes of runs can stand for gigabytes.
MOST_PAGE_VALUES = 1 << 23


class Pages:
    """Gives the header and the decompressed body of each page in turn."""

    def __init__(self, file: pa.NativeFile, stored: pq.ColumnChunkMetaData, buffer_bytes: int) -> None:
        self._file, self._compression, self._buffer_bytes = file, stored.compression, buffer_bytes
        self._start = min(stored.data_page_offset, stored.dictionary_page_offset or stored.data_page_offset)
        self._end = min(self._start + stored.total_compressed_size, file.size())
        self._data: Any = b""
        self._at = 0

    def next(self) -> tuple[thrift.Struct, Bytes]:
        self._fetch(_HEADER_BYTES)
        header, self._at = thrift.decode_from(self._data, self._at)
        size, stored_size = header[2][1], header[3][1]
        if min(size, stored_size) < 0 or size > 16 * MOST_PAGE_VALUES:
            raise ValueError("the page's size is out of range")
        self._fetch(stored_size)
        body = np.frombuffer(self._data, np.uint8, stored_size, self._at)
        # Arrow does not notice when Snappy gives fewer bytes than it was asked for.
        if self._compression == "SNAPPY" and thrift.read_varint(self._data, self._at)[0] != size:
            raise ValueError("the page's size differs")
        if 4 in header and zlib.crc32(body.data) != header[4][1] % 2**32:
            raise ValueError("the checksum differs")
        self._at += stored_size
        if self._compression == "UNCOMPRESSED":
            return header, body
        return header, np.frombuffer(pa.decompress(body.data, size, self._compression), np.uint8)

    def _fetch(self, size: int) -> None:
        if self._at + size > len(self._data) and self._start + len(self._data) < self._end:
            self._start, self._at = self._start + self._at, 0
            wanted = min(max(size + _HEADER_BYTES, self._buffer_bytes), self._end - self._start)
            self._file.seek(self._start)
            self._data = memoryview(self._file.read_buffer(wanted)).cast("B")
