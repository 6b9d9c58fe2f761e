"""Parquet pages for numbers, and for lists and tensors of numbers, without nulls.

Parquet gives every number a repetition and a definition level. A general writer computes and encodes those one by one,
which is two thirds of its time on tensors. Here they follow from the length of each row.

Integers of a small range get a dictionary of that whole range. An index is then a subtraction, where a general writer
hashes, and padding is one run. All else is PLAIN. No other encoding of numbers is read by every common reader.
"""

import math
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from beam_tensor.arrow.ragged import Indices, as_bytes, as_ragged, offsets_of
from beam_tensor.kernels.pages import bounds, encode_levels, encode_runs
from beam_tensor.storage.outputs.parquet import thrift
from beam_tensor.storage.outputs.parquet.compression import Compressor, compress_dictionary, quickest_compressor
from beam_tensor.storage.outputs.parquet.footer import Pages
from beam_tensor.storage.outputs.parquet.pages import PLAIN, RLE, RLE_DICTIONARY, Bodies, Parts, dictionary_page

_UNCOMPRESSED, _ZSTD = 0, 6
# Pages are made from this many bytes of numbers at a time, so that their buffers are small and used again.
_SLAB_BYTES = 8 << 20
# The loader reads a dictionary for each batch. This holds 2**18 tokens, and labels of -100 beside them.
_DICTIONARY_BYTES = 1_100_000
_CELLS_PER_ENTRY = 32
# A smaller page does not repay a call to the compressor.
_LEAST_COMPRESSED_BYTES = 1024
_SAMPLED_PAGES = 4
# Pages are compressed if a sample shrinks to this share. Tokens would shrink to 3/4, in three times the time.
_WORTHWHILE = {PLAIN: 0.9, RLE_DICTIONARY: 2 / 3}


class Numbers(NamedTuple):
    """A column. If its rows are lists, each of their entries is a number or a tensor of one shape."""

    values: NDArray[Any]  # flat
    lengths: Indices | None  # of the lists
    shape: list[int]  # of an entry
    empty: int  # the definition level of an empty list
    full: int  # and of a number

    def write(self, page_rows: int, at: int, sink: pa.NativeFile) -> Pages:
        """Write all pages to a file that has `at` bytes so far."""
        encoder = _Encoder(self, page_rows)
        compressor, start, saved = encoder.choose_compressor(), at, 0
        if entries := encoder.entries:
            dtype = self.values.dtype
            plain = _physical(np.arange(len(entries)).astype(dtype) + dtype.type(entries.start)).tobytes()
            body = compress_dictionary(plain) if compressor else plain
            at += sink.write(dictionary_page(body, len(plain), len(entries)))
            saved = len(plain) - len(body)
        offsets = [np.array([at])]
        step = max(1, encoder.pages * _SLAB_BYTES // self.values.nbytes)
        for first, stop in pairwise([*range(0, encoder.pages, step), encoder.pages]):
            bodies = encoder.encode(first, stop)
            stored = compressor(bodies) if compressor else bodies
            pages = stored.as_pages(bodies.sizes, encoder.counts[first:stop], encoder.encoding)
            offsets.append(at + pages.offsets[1:])
            at += sink.write(pages.data)
            saved += bodies.size - stored.size
        return Pages(
            encodings=(PLAIN, RLE, RLE_DICTIONARY) if entries else (PLAIN, RLE),
            codec=_ZSTD if compressor else _UNCOMPRESSED,
            values=int(encoder.counts.sum()),
            uncompressed_bytes=at - start + saved,
            start=start,
            offsets=np.concatenate(offsets),
            first_rows=encoder.row_edges[:-1],
        )


def as_numbers(field: pa.Field, array: pa.Array) -> Numbers | None:
    """Return a column of integers, floats or doubles with no null, if only its outermost lists vary in length."""
    if array.null_count:
        return None
    shape, full, type, lengths = [], int(field.nullable), field.type, None
    if isinstance(type, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        full += 1 + type.value_field.nullable
        type, (array, lengths) = type.value_type, as_ragged(array)
    while pa.types.is_fixed_size_list(type):
        shape.append(type.list_size)
        full += 1 + type.value_field.nullable
        type = type.value_type
    kind = "i" if pa.types.is_signed_integer(type) else "u" if pa.types.is_integer(type) else "f"
    if (kind == "f" and type not in (pa.float32(), pa.float64())) or not len(array):
        return None
    if (data := as_bytes(array)) is None:
        return None
    values = data.reshape(-1).view(f"{kind}{type.byte_width}")
    values.flags.writeable = False  # so that a kernel compiles once for each width
    return Numbers(values, lengths, shape, int(field.nullable), full)


class _Encoder:
    """Makes the uncompressed bodies of a column's data pages."""

    def __init__(self, column: Numbers, page_rows: int) -> None:
        self._column, self._cells = column, math.prod(column.shape)
        rows = len(column.values if column.lengths is None else column.lengths)
        self.row_edges = np.minimum(np.arange(0, rows + page_rows, page_rows), rows)
        self.pages = len(self.row_edges) - 1
        if column.lengths is None:
            self._value_edges, self.counts = self.row_edges, self.row_edges[1:] - self.row_edges[:-1]
        else:
            self._value_edges = offsets_of(column.lengths)[self.row_edges] * self._cells
            # Parquet counts an empty list as a value.
            self.counts = np.add.reduceat(np.maximum(1, column.lengths * self._cells), self.row_edges[:-1])
        self.entries = _small_range(column.values)
        self.encoding = RLE_DICTIONARY if self.entries else PLAIN
        self._inner = np.frombuffer(_repetitions_after_first(column.shape, 2), np.uint8)

    def choose_compressor(self) -> Compressor | None:
        if self._column.values.nbytes < _LEAST_COMPRESSED_BYTES * self.pages:
            return None
        # A few pages from all over the column, or in a short one its first.
        firsts = range(0, self.pages, max(16, self.pages // _SAMPLED_PAGES))
        sample = [self.encode(page, page + 1) for page in firsts]
        if (size := sum(page.size for page in sample)) < _LEAST_COMPRESSED_BYTES * len(sample):
            return None
        return quickest_compressor(sample, _WORTHWHILE[self.encoding] * size, self._column.values.dtype.kind == "f")

    def encode(self, first: int, stop: int) -> Bodies:
        edges = self._value_edges[first : stop + 1]
        values, edges = self._column.values[edges[0] : edges[-1]], edges - edges[0]
        if self.entries:
            width = max(1, (len(self.entries) - 1).bit_length())
            parts = Parts.room_for(stop - first, (values.size // 8 + 2 * (stop - first)) * (width + 2))
            base = np.uint64(self.entries.start % 2**64)
            encode_runs(values.view(f"u{values.itemsize}"), edges, base, np.uint64(width), *parts)
        else:
            values = _physical(values)
            parts = Parts(values.view(np.uint8), edges * values.itemsize)
        return Bodies(self._levels(first, stop, values.size // self._cells), parts)

    def _levels(self, first: int, stop: int, entries: int) -> Parts:
        column, edges = self._column, self.row_edges[first : stop + 1]
        if column.lengths is None:
            runs = (_run(column.full, self.counts.item(page)) for page in (first, stop - 1))
            usual, last = (len(run).to_bytes(4, "little") + run if column.full else b"" for run in runs)
            data = np.frombuffer(bytearray(usual * (stop - first - 1) + last), np.uint8)
            return Parts(data, np.append(np.arange(stop - first) * len(usual), data.size))
        # A row has up to four runs, and a page two sizes and one more run. A run takes up to 6 bytes.
        size = (
            24 * (edges[-1] - edges[0]) + 14 * (stop - first) + (self._inner.size and entries * (self._inner.size + 2))
        )
        parts = Parts.room_for(stop - first, int(size))
        encode_levels(column.lengths, edges, self._inner, self._cells, column.empty, column.full, *parts)
        return parts


def _small_range(values: NDArray[Any]) -> range | None:
    if values.dtype.kind == "f":
        return None
    most = min(_DICTIONARY_BYTES // max(4, values.itemsize), max(256, values.size // _CELLS_PER_ENTRY))
    low = high = values.item(0)
    step = _SLAB_BYTES // values.itemsize
    for begin in range(0, values.size, step):
        least, greatest = bounds(values[begin : begin + step])
        low, high = min(low, least), max(high, greatest)
        if high - low >= most:
            return None
    return range(low, high + 1)


def _physical(values: NDArray[Any]) -> NDArray[Any]:
    """Parquet stores narrow integers in 32 bits."""
    return values.astype(np.int32) if values.itemsize < 4 else values


def _repetitions_after_first(shape: list[int], depth: int) -> bytes:
    """A number's repetition level is the depth of the list in which it starts a further entry."""
    if not shape:
        return b""
    inner = _repetitions_after_first(shape[1:], depth + 1)
    return inner + (_run(depth, 1) + inner) * (shape[0] - 1) if inner else _run(depth, shape[0] - 1)


def _run(level: int, count: int) -> bytes:
    out = bytearray()
    if count:
        thrift.write_varint(out, count << 1)
        out.append(level)
    return bytes(out)
