"""Decoding a page or two of numbers or tensors with NumPy.

For one batch, pyarrow spends most of its time on setting up, on the dictionary and on levels. A tensor without nulls
needs no levels, and the writer's dictionaries are ranges. Anything else is left to pyarrow, which also names damage.
"""

import math
import zlib
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import zstandard
from numpy.typing import NDArray

from beam_tensor.storage.outputs.parquet import thrift
from beam_tensor.storage.outputs.parquet.footer import REPETITION, Branch, Pages, values_in

_REQUIRED, _REPEATED = 0, 2


class TensorPages:
    """One column of a shard. Methods raise `ValueError` or `LookupError` on what they do not expect."""

    def __init__(self, file: pa.NativeFile, type: pa.DataType, branch: Branch, pages: Pages) -> None:
        self._pages, self._shape = pages, []
        while pa.types.is_fixed_size_list(type) and type.list_size:
            self._shape.append(type.list_size)
            type = type.value_type
        if not (pa.types.is_integer(type) or type in (pa.float32(), pa.float64())):
            raise ValueError("not a tensor of numbers")
        kind = "i" if pa.types.is_signed_integer(type) else "u" if pa.types.is_integer(type) else "f"
        self._dtype, self._stored = np.dtype(f"{kind}{type.byte_width}"), np.dtype(f"{kind}{max(4, type.byte_width)}")
        repetitions = {element[REPETITION][1] for element in branch.elements}
        self._level_sections = (_REPEATED in repetitions) + (repetitions != {_REQUIRED})
        self._first_entry = None
        if size := pages.offsets.item(0) - pages.start:
            entries = np.frombuffer(self._body(file.read_at(size, pages.start)), self._stored)
            if kind == "f" or np.any(np.diff(entries) != 1):
                raise ValueError("the dictionary is not a range")
            self._first_entry = self._dtype.type(entries[0])

    def read(self, file: pa.NativeFile, begin: int, end: int) -> NDArray[Any]:
        """Return the rows between two that start a page."""
        low, high = self._pages.first_rows.searchsorted((begin, end)).tolist()
        offsets, cells = self._pages.offsets[low : high + 1].tolist(), math.prod(self._shape)
        edges = [*self._pages.first_rows[low:high].tolist(), end]
        data = file.read_at(offsets[-1] - offsets[0], offsets[0])
        parts = [
            self._values(data[start - offsets[0] : stop - offsets[0]], (after - first) * cells)
            for (start, stop), (first, after) in zip(pairwise(offsets), pairwise(edges), strict=True)
        ]
        rows = (parts[0] if len(parts) == 1 else np.concatenate(parts)).reshape(end - begin, *self._shape)
        rows.flags.writeable = False
        return rows

    def _body(self, page: bytes) -> bytes:
        _, _, size, checksum = thrift.leading_integers(page, 4)
        if zlib.crc32(body := page[-size:]) != checksum % 2**32:
            raise ValueError("the checksum differs")
        try:
            return zstandard.decompress(body) if self._pages.codec else body
        except zstandard.ZstdError as error:
            raise ValueError("not Zstandard") from error

    def _values(self, page: bytes, count: int) -> NDArray[Any]:
        if values_in(page, 0) != count:
            raise ValueError("the page does not hold the rows that the index lists")
        body, at = self._body(page), 0
        for _ in range(self._level_sections):
            at += 4 + int.from_bytes(body[at : at + 4], "little")
        if self._first_entry is None:
            # Nulls would leave too few values for this shape. The copy aligns them.
            return np.frombuffer(body, self._stored, offset=at).reshape(count).astype(self._dtype)
        indices = decode_runs(body, at, count, self._dtype)
        return np.add(indices, self._first_entry, out=indices) if self._first_entry else indices


def decode_runs(data: bytes, at: int, count: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Decode a width in bits, and then Parquet's hybrid of RLE and bit-packed runs.

    >>> decode_runs(bytes([2, 3 << 1, 1, 1 << 1 | 1, 0b11_10_00, 0]), 0, 6, np.dtype("int8")).tolist()
    [1, 1, 1, 0, 2, 3]
    """
    width, at, end = data[at], at + 1, len(data)
    value_bytes, packed, counts, values = (width + 7) // 8, [], [], []
    while at < end:
        if (header := data[at]) < 0x80:
            at += 1
        elif (high := data[at + 1]) < 0x80:
            header, at = header & 0x7F | high << 7, at + 2
        else:
            header, at = thrift.read_varint(data, at)
        if header & 1:
            packed.append(data[at : (at := at + (header >> 1) * width)])
            counts.append(header >> 1 << 3)
            values.append(-1)
        else:
            counts.append(header >> 1)
            values.append(data[at] if width <= 8 else int.from_bytes(data[at : at + value_bytes], "little"))
            at += value_bytes
    lengths, repeated = np.array(counts), np.array(values)
    if not 0 <= sum(counts) - count < 8:  # the last group of eight may be filled up
        raise ValueError("the runs do not hold the page's rows")
    out = repeated.astype(dtype).repeat(lengths)
    if packed:
        out[(repeated < 0).repeat(lengths)] = _unpack(packed, width)
    return out[:count]


def _unpack(runs: list[bytes], width: int) -> NDArray[Any]:
    if width == 16:  # most vocabularies
        return np.frombuffer(b"".join(runs), "<u2")
    if width == 1:  # masks
        return np.unpackbits(np.frombuffer(b"".join(runs), np.uint8), bitorder="little")
    if width > 25:
        raise ValueError("an index does not fit in the word at its first byte")
    data = b"".join([*runs, bytes(3)])
    words = np.ndarray(((len(data) - 3) // width, width), "<u4", data, strides=(width, 1))
    first_bytes, shifts = np.divmod(np.arange(8, dtype=np.uint32) * width, 8)
    return np.ravel(words[:, first_bytes] >> shifts & (1 << width) - 1)
