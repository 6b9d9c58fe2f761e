"""Headers, checksums and the offset index, for many Parquet pages at a time."""

import zlib
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import zstandard

from beam_tensor.arrow.ragged import Indices, allocate, offsets_of
from beam_tensor.kernels.pages import HEADER_BYTES, Bytes, encode_varints, frame_pages, join_each
from beam_tensor.kernels.ragged import read_only
from beam_tensor.kernels.zstd_runs import encode_frames, most_bytes
from beam_tensor.storage.outputs.parquet import thrift
from beam_tensor.storage.outputs.parquet.footer import Pages
from beam_tensor.storage.outputs.parquet.thrift import I32, I64, LIST, STRUCT, Struct

PLAIN, RLE, RLE_DICTIONARY = 0, 3, 8
_DICTIONARY_PAGE = 2


class Parts(NamedTuple):
    """Some bytes for each page, end to end."""

    data: Bytes
    offsets: Indices

    @classmethod
    def room_for(cls, pages: int, size: int) -> "Parts":
        return cls(allocate((size,)), np.zeros(pages + 1, np.int64))

    @property
    def size(self) -> int:
        return self.offsets.item(-1)


class Bodies(NamedTuple):
    """Each page's body in two parts, such as its levels and its values, which are joined only when they must be."""

    heads: Parts
    tails: Parts

    @property
    def size(self) -> int:
        return self.heads.size + self.tails.size

    @property
    def sizes(self) -> Indices:
        offsets = self.heads.offsets + self.tails.offsets
        return offsets[1:] - offsets[:-1]

    def compressed(self, compressor: zstandard.ZstdCompressor) -> "Bodies":
        join_each(*self._for_kernel(), joined := allocate((self.size,)))
        data, edges = joined.data, (self.heads.offsets + self.tails.offsets).tolist()
        parts = [np.frombuffer(compressor.compress(data[begin:end]), np.uint8) for begin, end in pairwise(edges)]
        offsets = offsets_of(np.array([*map(len, parts)]))
        tails = Parts(np.concatenate(parts, out=allocate((offsets.item(-1),))), offsets)
        return Bodies(Parts.room_for(len(parts), 0), tails)

    def run_length_compressed(self) -> "Bodies":
        """Return Zstandard frames in which only runs of one byte, such as padding, are made smaller."""
        pages = len(self.heads.offsets) - 1
        frames = Parts.room_for(pages, most_bytes(self.size, pages))
        encode_frames(*self._for_kernel(), *frames)
        return Bodies(Parts.room_for(pages, 0), frames)

    def as_pages(self, uncompressed_sizes: Indices, values: Indices, encoding: int) -> Parts:
        pages = Parts.room_for(len(values), self.size + HEADER_BYTES * len(values))
        frame_pages(*self._for_kernel(), uncompressed_sizes, values, encoding, *pages)
        return Parts(pages.data[: pages.size], pages.offsets)

    def _for_kernel(self) -> tuple[Bytes, Indices, Bytes, Indices]:
        return read_only(self.heads.data), self.heads.offsets, read_only(self.tails.data), self.tails.offsets


def dictionary_page(body: bytes, uncompressed_size: int, entries: int) -> bytes:
    checksum = (zlib.crc32(body) ^ 2**31) - 2**31  # as a signed number
    numbers = (_DICTIONARY_PAGE, uncompressed_size, len(body), checksum)
    header: Struct = {id: (I32, number) for id, number in enumerate(numbers, 1)}
    return thrift.encode(header | {7: (STRUCT, {1: (I32, entries), 2: (I32, PLAIN)})}) + body


def offset_index(pages: Pages) -> bytes:
    """Encode where each data page lies, and its first row."""
    count, offsets = len(pages.first_rows), pages.offsets
    place: Struct = {1: (I64, offsets[:-1]), 2: (I32, offsets[1:] - offsets[:-1]), 3: (I64, pages.first_rows)}
    rows = thrift.as_varints(place, count)
    encode_varints(rows, *(places := Parts.room_for(count, 10 * rows.size)))  # a varint takes up to 10 bytes
    return thrift.encode(
        {1: (LIST, thrift.Encoded(thrift.list_header(STRUCT, count) + places.data[: places.size].data))}
    )
