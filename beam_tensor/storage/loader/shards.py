"""Reading rows of an output by position, one block of a shard at a time. No file stays open, so a fork shares none."""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from beam_tensor.arrow.ragged import Indices
from beam_tensor.chunks.padding import innermost
from beam_tensor.errors import TensorError
from beam_tensor.storage.loader.arrays import Arrays, Column, DecodedRows, DecodedTensors
from beam_tensor.storage.loader.parquet import IndexedPages, ParquetShard, RowGroups
from beam_tensor.storage.outputs.blocks import Block
from beam_tensor.storage.outputs.formats import FORMATS, batch_offsets
from beam_tensor.storage.outputs.manifest import MANIFEST, Manifest, read_manifest
from beam_tensor.storage.store import ReadableStore, is_url

# Indexes and memory maps are small. The system allows a process some 65,000 maps.
_CHEAP_BLOCKS = 1024
# The footer of a joined shard describes all of its blocks, and takes long to decode.
_HELD_FOOTERS = 64
# Decoded pages, or blocks fetched or parsed whole: enough for a few threads that read in order.
_HELD_DECODED = 4
# Reading in order decodes about this many bytes of Parquet's rows at once, unless it steps over several batches.
_READ_AHEAD_BYTES, _LONGEST_STEP = 2 << 20, 4


class _Opened(NamedTuple):
    batches: Indices | None
    content: DecodedRows | RowGroups | IndexedPages


class _Files:
    """Opens an output's shards, and refuses any that its manifest did not describe."""

    def __init__(self, store: ReadableStore, folder: str, manifest: Manifest, columns: Sequence[Column]) -> None:
        self._store, self._folder, self._manifest, self._columns = store, folder, manifest, columns
        self._schema, self._format = manifest.decode_schema(), FORMATS[manifest.format]
        self._stamp: int | None = None
        self.blocks = [(index, block) for index, shard in enumerate(manifest.shards) for block in shard.blocks]
        self._joined_parquet = lru_cache(_HELD_FOOTERS)(self._read_parquet_shard)

    def block(self, number: int) -> _Opened:
        content: DecodedRows | RowGroups | IndexedPages
        index, block = self.blocks[number]
        listed = self._manifest.shards[index]
        with self._open(index) as files:
            if self._manifest.format != "parquet":
                if listed.joined:
                    table = self._format.read_block(files, self._schema, block)
                else:
                    table = self._format.read(files, self._schema)
                _validate(table, self._columns)
                content, rows, metadata = DecodedRows(table, self._columns), table.num_rows, table.schema.metadata
            else:
                shard = self._joined_parquet(index) if listed.joined else ParquetShard(files[0])
                names = [column.name for column in self._columns]
                content = shard.reader(files[0], self._schema, names, block.number if listed.joined else None)
                rows, metadata = content.edges[-1], shard.metadata
            batches = _batches_in(block, _batches_of(metadata, listed.rows))
            if (rows, 0 if batches is None else len(batches) - 1) != (block.rows, block.batches):
                raise pa.ArrowInvalid("it does not hold the rows and batches that the manifest lists")
        return _Opened(batches, content)

    def _read_parquet_shard(self, index: int) -> ParquetShard:
        with self._open(index) as (file,):
            return ParquetShard(file)

    def decode(
        self, number: int, content: RowGroups | IndexedPages, first: int, stop: int
    ) -> DecodedRows | DecodedTensors:
        with self._open(self.blocks[number][0]) as (file,):
            if isinstance(content, IndexedPages) and (arrays := content.read_tensors(file, first, stop)):
                return DecodedTensors(arrays, self._columns, self._schema)
            return DecodedRows(content.read(file, first, stop), self._columns)

    @contextmanager
    def _open(self, index: int) -> Iterator[list[pa.NativeFile]]:
        shard, files = self._manifest.shards[index], []
        try:
            with ExitStack() as stack:  # a map outlives its file's descriptor
                for listed in shard.files:
                    path = f"{self._folder}/{listed.name}"
                    files.append(stack.enter_context(self._store.open(path, mapped=self._format.mappable)))
                    self._check_not_replaced()
                    if (size := files[-1].size()) != listed.bytes:
                        raise pa.ArrowInvalid(f"it has {size:,} bytes, and the manifest says {listed.bytes:,}")
                path = f"{self._folder}/{shard.name}"
                yield files
        except (OSError, pa.ArrowException) as error:
            reason = "it is missing" if isinstance(error, FileNotFoundError) else str(error).splitlines()[0].rstrip(".")
            raise TensorError(f"Cannot read {path}: {reason}. Check the output with `beam-tensor verify`.") from error

    def _check_not_replaced(self) -> None:
        """A job removes the old manifest before it touches a shard, so a shard that is open by now belongs to it."""
        stamp = self._store.stamp(f"{self._folder}/{MANIFEST}")
        if stamp != self._stamp and read_manifest(self._store, self._folder).digest != self._manifest.digest:
            raise TensorError(f"{self._folder} was replaced after it was opened. Call open_dataset again.")
        self._stamp = stamp


def _validate(table: pa.Table, columns: Sequence[Column]) -> None:
    """Check the sizes of all buffers, and every offset in the columns that will be read."""
    table.validate()
    for column in columns:
        items = innermost(table[column.name].type)
        # A full check would also refuse values that Arrow's writers let through, such as a date64 with a time of day.
        if not (pa.types.is_temporal(items) or pa.types.is_decimal(items)):
            table[column.name].validate(full=True)


def _batches_of(metadata: Mapping[bytes, bytes] | None, rows: int) -> Indices | None:
    try:
        offsets = batch_offsets(metadata)
    except (ValueError, TypeError, OverflowError, MemoryError) as error:
        raise pa.ArrowInvalid("its list of batches is damaged") from error
    if offsets is not None and (offsets[-1] != rows or np.any(np.diff(offsets) <= 0)):
        raise pa.ArrowInvalid("its batches do not add up to its rows")
    return offsets


def _batches_in(block: Block, offsets: Indices | None) -> Indices | None:
    """Return the offsets of a block's batches from its own first row, given those of its shard."""
    if offsets is None:
        return None
    inside = offsets[offsets.searchsorted(block.start) : offsets.searchsorted(block.start + block.rows, "right")]
    if not len(inside) or (inside[0], inside[-1]) != (block.start, block.start + block.rows):
        raise pa.ArrowInvalid("its batches do not add up to its rows")
    return inside - block.start


class Shards:
    def __init__(self, store: ReadableStore, folder: str, manifest: Manifest, columns: Sequence[Column]) -> None:
        self._arguments, self._columns = (store, folder, manifest, columns), columns
        self._files = _Files(*self._arguments)
        self._first_rows = list(accumulate((block.rows for _, block in self._files.blocks), initial=0))
        self._first_batches = list(accumulate((block.batches for _, block in self._files.blocks), initial=0))
        if (self._first_rows[-1], self._first_batches[-1]) != (manifest.rows, manifest.batches or 0):
            for index in range(len(self._files.blocks)):
                self._files.block(index)  # names the shard, if its entry is the wrong one
            raise TensorError(
                f"{folder}/{MANIFEST} is damaged (its totals are not those of its shards). "
                "Run its job again with overwrite."
            )
        format = FORMATS[manifest.format]
        fetched = format.is_records or (is_url(folder) and format.mappable)
        # lru_cache and deque are safe among threads, and hold no lock that a fork could copy.
        self._block = lru_cache(_HELD_DECODED if fetched else _CHEAP_BLOCKS)(self._files.block)
        self._decoded: deque[tuple[DecodedRows | DecodedTensors, int]] = deque(maxlen=_HELD_DECODED)

    def __reduce__(self) -> tuple[Any, ...]:
        return Shards, self._arguments

    def batch(self, number: int) -> Arrays:
        index = bisect_right(self._first_batches, number) - 1
        (offsets, content), at = self._block(index), number - self._first_batches[index]
        assert offsets is not None  # it was checked against the manifest
        begin, end = offsets.item(at), offsets.item(at + 1)
        if isinstance(content, DecodedRows):
            return content.rows(begin, end)
        return self.rows(self._first_rows[index] + begin, self._first_rows[index] + end)

    def rows(self, begin: int, end: int) -> Arrays:
        decoded, first = self._decoded_at(begin, end)
        if end - first <= decoded.num_rows:
            return decoded.rows(begin - first, end - first)
        return DecodedRows(self.table(begin, end), self._columns).rows(0, end - begin)

    def table(self, begin: int, end: int) -> pa.Table:
        pieces = []
        while begin < end:
            decoded, first = self._decoded_at(begin, end)
            pieces.append(decoded.table.slice(begin - first, end - begin))
            begin = first + decoded.num_rows
        return pa.concat_tables(pieces)

    def _decoded_at(self, begin: int, end: int) -> tuple[DecodedRows | DecodedTensors, int]:
        """Return rows that include `begin`, and the position of their first. Those up to `end` are wanted too."""
        index = bisect_right(self._first_rows, begin) - 1
        content, start = self._block(index).content, self._first_rows[index]
        if isinstance(content, DecodedRows):
            return content, start
        wanted = end - begin
        for decoded, first in self._decoded.copy():
            if (step := begin - first - decoded.num_rows) < 0 and first <= begin:
                return decoded, first
            if 0 <= step < _LONGEST_STEP * wanted:
                end = begin + max(wanted, decoded.num_rows * _READ_AHEAD_BYTES // max(1, decoded.nbytes))
        after, stop = content.edges.searchsorted(
            (begin - start + 1, min(end, self._first_rows[index + 1]) - start)
        ).tolist()
        placed = self._files.decode(index, content, after - 1, stop), start + content.edges.item(after - 1)
        self._decoded.append(placed)
        return placed
