"""Reading some rows of a Parquet shard.

pyarrow reads no less than a row group. So the pages that hold the rows are made into a small Parquet file in memory,
which it decodes, checking each page's checksum.
"""

import base64
from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from beam_tensor.storage.loader.arrays import Arrays
from beam_tensor.storage.loader.tensor_pages import TensorPages
from beam_tensor.storage.outputs.parquet import thrift
from beam_tensor.storage.outputs.parquet.footer import (
    CHILDREN,
    KEY_VALUES,
    MAGIC,
    SCHEMA,
    VERSION,
    Pages,
    branches_of,
    describe,
    ending,
    moved_chunk,
    pages_in,
    read_footer,
    values_in,
)
from beam_tensor.storage.outputs.parquet.thrift import BINARY, I32, LIST, STRUCT, Struct

# What Python raises on Thrift that is not what it should be.
_DAMAGE = (LookupError, TypeError, ValueError, StopIteration, RecursionError, OverflowError)
# From here on, pyarrow makes up for its start.
_MOST_TENSOR_PAGES = 3


class RowGroups:
    """A shard that has small row groups and no offset index, as the oldest outputs do."""

    def __init__(self, metadata: pq.FileMetaData, names: Sequence[str]) -> None:
        self._metadata, self._names = metadata, names
        sizes = (metadata.row_group(group).num_rows for group in range(metadata.num_row_groups))
        self.edges = np.array(list(accumulate(sizes, initial=0)))

    def read(self, file: pa.NativeFile, first: int, stop: int) -> pa.Table:
        reader = pq.ParquetFile(file, metadata=self._metadata, pre_buffer=False)
        return reader.read_row_groups(range(first, stop), self._names, use_threads=False)


class IndexedPages:
    """The chosen columns of a row group. `edges` are the rows at which all of them start a page."""

    def __init__(
        self, file: pa.NativeFile, footer: Struct, schema: pa.Schema, names: Sequence[str], group: int, rows: int
    ) -> None:
        branches, chosen = branches_of(footer), [schema.get_field_index(name) for name in names]
        firsts = list(accumulate((len(branch.leaves) for branch in branches), initial=0))
        leaves = [leaf for column in chosen for leaf in branches[column].leaves]
        numbers = [at for column in chosen for at in range(firsts[column], firsts[column + 1])]
        self._pages = list(pages_in(file, footer, numbers, group))
        if not all(_is_in_order(pages, rows, file.size()) for pages in self._pages):
            raise ValueError("the pages are not in order")
        self._descriptions = list(map(describe, leaves, self._pages))
        first_rows = {pages.first_rows.tobytes(): pages.first_rows for pages in self._pages}.values()
        self.edges = np.append(reduce(np.intersect1d, first_rows), rows)
        self._tensors: dict[str, TensorPages] = {}
        with suppress(*_DAMAGE):
            self._tensors = {
                name: TensorPages(file, schema.field(column).type, branches[column], pages)
                for name, column, pages in zip(names, chosen, self._pages, strict=True)
            }

        root = footer[SCHEMA][1][1][0] | {CHILDREN: (I32, len(chosen))}
        elements = [root, *(element for column in chosen for element in branches[column].elements)]
        arrow_schema = base64.b64encode(pa.schema(map(schema.field, chosen)).serialize())
        types: Struct = {1: (BINARY, b"ARROW:schema"), 2: (BINARY, arrow_schema)}
        self._footer: Struct = {
            VERSION: footer[VERSION],
            SCHEMA: (LIST, thrift.encoded(LIST, (STRUCT, elements))),
            KEY_VALUES: (LIST, thrift.encoded(LIST, (STRUCT, [types]))),
        }

    def read_tensors(self, file: pa.NativeFile, first: int, stop: int) -> Arrays | None:
        """Return the rows between two of the edges, if they are few, and are all numbers or tensors without nulls."""
        if self._tensors and stop - first <= _MOST_TENSOR_PAGES:
            begin, end = self.edges.item(first), self.edges.item(stop)
            with suppress(*_DAMAGE):
                return {name: pages.read(file, begin, end) for name, pages in self._tensors.items()}
        return None

    def read(self, file: pa.NativeFile, first: int, stop: int) -> pa.Table:
        """Return the rows between two of the edges."""
        begin, end = self.edges.item(first), self.edges.item(stop)
        parts, chunks, at = [MAGIC], [], len(MAGIC)
        try:
            for description, pages in zip(self._descriptions, self._pages, strict=True):
                low, high = pages.first_rows.searchsorted((begin, end)).tolist()
                offsets = pages.offsets[low : high + 1].tolist()
                if dictionary := pages.offsets.item(0) - pages.start:
                    parts.append(file.read_at(dictionary, pages.start))
                parts.append(data := file.read_at(offsets[-1] - offsets[0], offsets[0]))
                values = sum(values_in(data, offset - offsets[0]) for offset in offsets[:-1])
                chunks.append(moved_chunk(description, values, at, dictionary + len(data)))
                at += dictionary + len(data)
        except _DAMAGE as error:
            raise pa.ArrowInvalid("the header of a page is damaged") from error
        small = pa.BufferReader(b"".join([*parts, ending(self._footer, end - begin, at, chunks)]))
        table = pq.ParquetFile(small, pre_buffer=False, page_checksum_verification=True).read(use_threads=False)
        if table.num_rows != end - begin:
            raise pa.ArrowInvalid("its pages do not hold the rows that its index lists")
        return table


def _is_in_order(pages: Pages, rows: int, size: int) -> bool:
    """Tell whether the pages start at row 0, and each has rows and bytes of its own inside the file."""
    inside = 0 < pages.start <= pages.offsets[0] and pages.offsets[-1] < size
    ascending = np.all(np.diff(pages.first_rows, append=rows) > 0) and np.all(np.diff(pages.offsets) > 0)
    return bool(pages.first_rows[0] == 0 and inside and ascending)


class ParquetShard:
    """What a shard's footer says."""

    def __init__(self, file: pa.NativeFile) -> None:
        self._described = pq.read_metadata(file)
        self.metadata: dict[bytes, bytes] = self._described.metadata
        self._footer: Struct | None = None

    def reader(
        self, file: pa.NativeFile, schema: pa.Schema, names: Sequence[str], group: int | None
    ) -> RowGroups | IndexedPages:
        """Return the reader that suits one row group of a joined shard, or with None a whole shard."""
        described = self._described
        if group is None and (described.num_row_groups != 1 or not described.row_group(0).column(0).has_offset_index):
            return RowGroups(described, names)
        try:
            self._footer, group = self._footer or read_footer(file), group or 0
            return IndexedPages(file, self._footer, schema, names, group, described.row_group(group).num_rows)
        except _DAMAGE as error:
            raise pa.ArrowInvalid("its index of pages is damaged") from error
