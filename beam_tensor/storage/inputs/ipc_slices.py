"""Reading some rows of an uncompressed Arrow IPC batch, which may hold a whole data set.

pyarrow reads the whole batch, however few rows are wanted, so memory would follow the file and not the chunk.
A memory map avoids that, but only for local files, and it kills the process if the file is cut short meanwhile.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from beam_tensor.arrow.schemas import holds_encoding
from beam_tensor.storage.inputs.ipc_metadata import ArrayHeader, IpcFile

_LARGE = (pa.types.is_large_list, pa.types.is_large_string, pa.types.is_large_binary)


def can_slice(type: pa.DataType) -> bool:
    type = getattr(type, "storage_type", type)
    inner = (type.field(index).type for index in range(type.num_fields))
    return not holds_encoding(type) and not pa.types.is_union(type) and all(map(can_slice, inner))


def read_slices(
    file: IpcFile, schema: pa.Schema, columns: Sequence[ArrayHeader], rows: range, step: int, piece_bytes: int
) -> Iterator[pa.RecordBatch]:
    """Yield some rows of a batch, `step` at a time, or fewer where those are long."""
    start, count = rows.start, step
    while count := min(count, rows.stop - start):
        reader = _SliceReader(file, 2 * piece_bytes if count > 1 else float("inf"))
        try:
            arrays = [reader.array(*pair, start, count) for pair in zip(columns, schema.types, strict=True)]
        except _TooLarge:
            count //= 2
            continue
        batch = pa.record_batch(arrays, schema=schema) if arrays else pa.record_batch({"": pa.nulls(count)})
        batch.validate(full=True)
        yield batch
        start, count = start + count, min(step, 2 * count)


class _TooLarge(Exception):
    pass


class _SliceReader:
    def __init__(self, file: IpcFile, budget: float) -> None:
        self._file, self._budget = file, budget

    def array(self, header: ArrayHeader, type: pa.DataType, start: int, count: int) -> pa.Array:
        if isinstance(type, pa.BaseExtensionType):
            return pa.ExtensionArray.from_storage(type, self.array(header, type.storage_type, start, count))
        if start + count > header.length:
            raise pa.ArrowInvalid("the offsets of a list lie past its items")
        if pa.types.is_null(type) or not count:
            return pa.nulls(count, type)
        buffers = [self._bits(header.buffers[0], start, count) if header.null_count else None]
        first, items = start, count
        if pa.types.is_fixed_size_list(type):
            first, items = start * type.list_size, count * type.list_size
        elif pa.types.is_boolean(type):
            buffers.append(self._bits(header.buffers[1], start, count))
        elif type.num_buffers == 2 and not type.num_fields:
            buffers.append(self._bytes(header.buffers[1], start * type.byte_width, count * type.byte_width))
        elif not pa.types.is_struct(type):
            dtype = np.dtype(np.int64 if any(is_large(type) for is_large in _LARGE) else np.int32)
            data = self._bytes(header.buffers[1], start * dtype.itemsize, (count + 1) * dtype.itemsize)
            offsets = np.frombuffer(data, dtype)
            if offsets[0] < 0 or (offsets[1:] < offsets[:-1]).any():
                raise pa.ArrowInvalid("the offsets of a list are out of order")
            first, items = int(offsets[0]), int(offsets[-1] - offsets[0])
            buffers.append(pa.py_buffer(offsets - offsets[0]))
            if not type.num_fields:
                buffers.append(self._bytes(header.buffers[2], first, items))
        children = [self.array(child, type.field(i).type, first, items) for i, child in enumerate(header.children)]
        return pa.Array.from_buffers(type, count, buffers, children=children or None)

    def _bits(self, buffer: tuple[int, int], start: int, count: int) -> pa.Buffer:
        data = self._bytes(buffer, start // 8, (start % 8 + count + 7) // 8)
        bits = pa.Array.from_buffers(pa.bool_(), count, [None, data], offset=start % 8)
        return pa.concat_arrays([bits]).buffers()[1]  # a copy starts at bit 0

    def _bytes(self, buffer: tuple[int, int], start: int, size: int) -> pa.Buffer:
        if start + size > buffer[1]:
            raise pa.ArrowInvalid("a buffer is shorter than its offsets say")
        self._budget -= size
        if self._budget < 0:
            raise _TooLarge
        return pa.py_buffer(self._file.read(buffer[0] + start, size))
