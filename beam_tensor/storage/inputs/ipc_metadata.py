"""The headers of Arrow IPC batches, which tell rows and sizes.

pyarrow gives them only along with the data. To plan a file of 74 MB it reads all of it, and this reads 0.03 MB.
A memory map avoids that only for a local file that is not compressed.
"""

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa

FILE_MAGIC = b"ARROW1"
STREAM_MAGIC = b"\xff\xff\xff\xff"
_SCHEMA, _DICTIONARY, _RECORD_BATCH = 1, 2, 3
_HEADER_GUESS_BYTES = 1 << 10
_DAMAGED = "the header of a batch is damaged"


class BatchHeader(NamedTuple):
    offset: int  # of the message
    is_dictionary: bool
    rows: int
    nodes: list[tuple[int, int]]  # the length and null count of each array, depth first
    buffers: list[tuple[int, int]]  # the offset in the file and the size of each buffer
    view_buffers: list[int]  # how many further buffers each array of views has
    is_compressed: bool


class ArrayHeader(NamedTuple):
    type: pa.DataType  # as it is stored, so never an extension type
    length: int
    null_count: int
    buffers: list[tuple[int, int]]
    children: list["ArrayHeader"]


class IpcFile:
    """A file in the IPC file format or the stream format."""

    def __init__(self, source: pa.NativeFile) -> None:
        self.source, self._size = source, source.size()
        self.is_stream = self.read(0, len(FILE_MAGIC)) != FILE_MAGIC
        # Without its end marker, a stream cut between two batches would read as a whole one.
        if self.is_stream and self.read(self._size - 8, 8) != STREAM_MAGIC + bytes(4):
            raise pa.ArrowInvalid("the stream has no end marker")
        self.schema = self.reader().schema
        if self.is_stream:
            schema = self._message(0)[0].table(2)
        else:
            (size,) = struct.unpack("<i", self.read(self._size - 10, 4))
            self._footer = _Table.root(self.read(self._size - 10 - size, size))
            schema = self._footer.table(1)
        self.is_little_endian = schema.number(0, "h") == 0

    def reader(self, fields: list[int] | None = None) -> Any:
        self.source.seek(0)
        options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=fields)
        return (pa.ipc.open_stream if self.is_stream else pa.ipc.open_file)(self.source, options=options)

    def read(self, offset: int, size: int) -> bytes:
        if not 0 <= offset <= offset + size <= self._size:
            raise pa.ArrowInvalid("a part of it lies past its end")
        self.source.seek(offset)
        data: bytes = self.source.read(size)
        if len(data) < size:
            raise pa.ArrowInvalid("it ends too soon")
        return data

    def batch_offsets(self) -> list[int]:
        """Return where the record batches lie, in the file format."""
        return [offset for offset, _, _ in self._footer.vector(3, "qi4xq")]

    def headers(self, first: int = 0) -> Iterator[BatchHeader]:
        """Yield the headers of dictionaries and record batches, or those from the record batch at an offset."""
        if not self.is_stream:
            batches, dictionaries = self.batch_offsets(), [offset for offset, _, _ in self._footer.vector(2, "qi4xq")]
            for offset in batches[batches.index(first) :] if first else dictionaries + batches:
                yield _batch_header(offset, *self._message(offset))
            return
        offset = first
        while offset < self._size - 8:
            message, body = self._message(offset)
            if message.number(1, "B") != _SCHEMA:
                yield _batch_header(offset, message, body)
            elif offset:
                raise pa.ArrowInvalid("it holds more than one stream")
            offset = body + message.number(3, "Q")

    def _message(self, offset: int) -> tuple["_Table", int]:
        """Return a message's metadata, and the offset of its body."""
        head = self.read(offset, max(8, min(_HEADER_GUESS_BYTES, self._size - offset)))
        begin = 8 if head.startswith(STREAM_MAGIC) else 4
        end = begin + int.from_bytes(head[begin - 4 : begin], "little")
        return _Table.root((head if end <= len(head) else self.read(offset, end))[begin:end]), offset + end


def array_headers(schema: pa.Schema, batch: BatchHeader) -> list[ArrayHeader]:
    """Share out a batch's nodes and buffers among its columns."""
    nodes, buffers, view_buffers = iter(batch.nodes), iter(batch.buffers), iter(batch.view_buffers)

    def take(type: pa.DataType) -> ArrayHeader:
        type = getattr(type, "storage_type", type)
        lacks_validity = pa.types.is_null(type) or pa.types.is_union(type) or pa.types.is_run_end_encoded(type)
        count = type.num_buffers - lacks_validity + (next(view_buffers) if type.has_variadic_buffers else 0)
        node, own = next(nodes), [next(buffers) for _ in range(count)]
        return ArrayHeader(type, *node, own, [take(type.field(index).type) for index in range(type.num_fields)])

    try:
        columns = [take(type) for type in schema.types]
    except StopIteration:
        raise pa.ArrowInvalid(_DAMAGED) from None
    if any(column.length != batch.rows for column in columns):
        raise pa.ArrowInvalid(_DAMAGED)
    return columns


def _batch_header(offset: int, message: "_Table", body: int) -> BatchHeader:
    kind, body_size = message.number(1, "B"), message.number(3, "Q")
    batch = message.table(2).table(1) if kind == _DICTIONARY else message.table(2)
    rows, buffers = batch.number(0, "Q"), batch.vector(2, "QQ")
    if kind not in (_DICTIONARY, _RECORD_BATCH) or any(at + size > body_size for at, size in buffers):
        raise pa.ArrowInvalid(_DAMAGED)
    # Before format version 5, a codec was named in the message's own metadata.
    is_compressed = batch.has(3) or message.has(4)
    return BatchHeader(
        offset,
        kind == _DICTIONARY,
        rows,
        batch.vector(1, "QQ"),
        [(body + at, size) for at, size in buffers],
        [count for (count,) in batch.vector(4, "Q")],
        is_compressed,
    )


class _Table(NamedTuple):
    """A FlatBuffers table, whose fields are numbered as in Arrow's Message.fbs and File.fbs."""

    data: bytes
    at: int

    @staticmethod
    def root(data: bytes) -> "_Table":
        return _Table(data, _Table(data, 0)._get("I", 0))

    def has(self, field: int) -> bool:
        return self._place(field) > 0

    def number(self, field: int, format: str) -> int:
        return self._get(format, place) if (place := self._place(field)) else 0

    def table(self, field: int) -> "_Table":
        return _Table(self.data, (place := self._place(field)) + self._get("I", place))

    def vector(self, field: int, format: str) -> list[Any]:
        if not self.has(field):
            return []
        begin = self.table(field).at + 4
        end = begin + self._get("I", begin - 4) * struct.calcsize("<" + format)
        if end > len(self.data):
            raise pa.ArrowInvalid(_DAMAGED)
        return list(struct.iter_unpack("<" + format, self.data[begin:end]))

    def _place(self, field: int) -> int:
        layout, entry = self.at - self._get("i", self.at), 4 + 2 * field
        offset = self._get("H", layout + entry) if entry < self._get("H", layout) else 0
        return offset and self.at + offset

    def _get(self, format: str, at: int) -> int:
        try:
            return int(struct.unpack_from("<" + format, self.data, at)[0])
        except struct.error:
            raise pa.ArrowInvalid(_DAMAGED) from None
