"""Reading Arrow IPC, in the file format and the stream format."""

from collections.abc import Iterator, Sequence
from itertools import islice

import pyarrow as pa

from beam_tensor.storage.inputs.blocks import Block, Contents, Opener

FILE_MAGIC = b"ARROW1"
STREAM_MAGIC = b"\xff\xff\xff\xff"
_END_OF_STREAM = STREAM_MAGIC + bytes(4)
_OPTIONS = pa.ipc.IpcReadOptions(use_threads=False)


def survey(path: str, open: Opener, columns: Sequence[str] | None, block_bytes: int) -> Contents:
    # A mapped file shows each batch's size without its pages being read, unless it is compressed.
    with open(True) as source:
        reader = _open_reader(source)
        sizes, decoded = [], 0
        for batch in _batches(reader, 0):
            decoded += batch.get_total_buffer_size()
            sizes.append((batch.num_rows, _select(batch, columns).get_total_buffer_size()))
        free_to_skip = isinstance(source, pa.MemoryMappedFile) and decoded <= source.size()

    if isinstance(reader, pa.ipc.RecordBatchStreamReader) and not free_to_skip:
        return Contents(reader.schema, [Block(0, 0, sum(rows for rows, _ in sizes), sum(size for _, size in sizes))])
    blocks = []
    for index, (rows, size) in enumerate(sizes):
        step = max(1, rows * block_bytes // max(1, size) if free_to_skip else rows)
        counts = ((skip, min(step, rows - skip)) for skip in range(0, rows, step))
        blocks += [Block(index, skip, count, size * count // rows) for skip, count in counts]
    return Contents(reader.schema, blocks)


def read(
    path: str, open: Opener, schema: pa.Schema, locator: int, rows: int, piece_bytes: int
) -> Iterator[pa.RecordBatch]:
    with open(True) as source:
        for batch in _batches(_open_reader(source), locator):
            batch = _select(batch, schema.names)
            step = max(1, batch.num_rows * piece_bytes // max(1, batch.get_total_buffer_size()))
            for start in range(0, batch.num_rows, step):
                yield batch.slice(start, step)


def _open_reader(source: pa.NativeFile) -> pa.ipc.RecordBatchFileReader | pa.ipc.RecordBatchStreamReader:
    if source.read_at(len(FILE_MAGIC), 0) == FILE_MAGIC:
        return pa.ipc.open_file(source, options=_OPTIONS)
    # Without its end marker, a stream cut between two batches would read as a whole one.
    if source.read_at(len(_END_OF_STREAM), max(0, source.size() - len(_END_OF_STREAM))) != _END_OF_STREAM:
        raise pa.ArrowInvalid("the stream has no end marker")
    source.seek(0)
    return pa.ipc.open_stream(source, options=_OPTIONS)


def _batches(
    reader: pa.ipc.RecordBatchFileReader | pa.ipc.RecordBatchStreamReader, first: int
) -> Iterator[pa.RecordBatch]:
    if isinstance(reader, pa.ipc.RecordBatchFileReader):
        return map(reader.get_batch, range(first, reader.num_record_batches))
    return islice(reader, first, None)


def _select(batch: pa.RecordBatch, columns: Sequence[str] | None) -> pa.RecordBatch:
    return batch.select([index for index, name in enumerate(batch.schema.names) if columns is None or name in columns])
