"""Writing a shard. pyarrow gives the schema, and the pages of every column that is not plain numbers."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from beam_tensor.arrow.ragged import Indices, combined
from beam_tensor.arrow.sizes import row_bytes
from beam_tensor.errors import TensorError
from beam_tensor.storage.outputs.blocks import Pieces
from beam_tensor.storage.outputs.parquet.footer import (
    MAGIC,
    ROW_GROUPS,
    Branch,
    Leaf,
    Pages,
    branches_of,
    column_chunk,
    ending_of_groups,
    pages_in,
    read_footer,
    row_group,
)
from beam_tensor.storage.outputs.parquet.number_pages import as_numbers
from beam_tensor.storage.outputs.parquet.pages import offset_index
from beam_tensor.storage.outputs.parquet.thrift import LIST, Struct, encoded

# The values in one page of each column, together. Smaller pages cost time, and larger ones slow a reader of one batch.
_PAGE_BYTES = 64 << 10
_PAGE_BYTES_PER_LEAF = 4 << 10
_LARGEST_PAGE_BYTES = 1 << 20


def write_shard(table: pa.Table, batches: Indices | None, sink: pa.NativeFile) -> None:
    if not table.num_rows or not table.num_columns:
        sink.write(_by_pyarrow(table.schema, None))
        return
    footer, branches = _described(table.schema.serialize().to_pybytes())
    leaves = [leaf for branch in branches for leaf in branch.leaves]
    page_rows = _page_rows(table, batches, len(leaves))

    at, written = sink.write(MAGIC), []
    for index, (field, column) in enumerate(zip(table.schema, table.columns, strict=True)):
        if numbers := as_numbers(field, combined(column)):
            written.append(numbers.write(page_rows, at, sink))
        else:
            written += _write_general(table.select([index]), len(branches[index].leaves), page_rows, at, sink)
        at = int(written[-1].offsets[-1])
    group, _ = _write_indexes(leaves, written, table.num_rows, sink)
    sink.write(ending_of_groups(footer, table.num_rows, [group]))


def join_shards(pieces: Pieces, schema: pa.Schema, sink: pa.NativeFile) -> None:
    """Copy each piece's pages, as they are, into a row group."""
    footer, branches = _described(schema.serialize().to_pybytes())
    leaves = [leaf for branch in branches for leaf in branch.leaves]
    at, groups = sink.write(MAGIC), []
    for piece in pieces:
        data = piece.read(".parquet")
        written = list(_copy_pages(data, read_footer(pa.BufferReader(data)), len(leaves), at, sink))
        group, at = _write_indexes(leaves, written, piece.rows, sink)
        groups.append(group)
    sink.write(ending_of_groups(footer, sum(piece.rows for piece in pieces), groups))


def _write_indexes(
    leaves: Sequence[Leaf], written: Sequence[Pages], rows: int, sink: pa.NativeFile
) -> tuple[Struct, int]:
    """Close a row group with the offset index of each leaf. Returns its description, and where it ends."""
    at, chunks = int(written[-1].offsets[-1]), []
    for leaf, pages in zip(leaves, written, strict=True):
        begin, at = at, at + sink.write(offset_index(pages))
        chunks.append(column_chunk(leaf, pages, begin, at - begin))
    return row_group(rows, sum(pages.uncompressed_bytes for pages in written), chunks), at


@lru_cache(maxsize=16)
def _described(schema: bytes) -> tuple[Struct, list[Branch]]:
    """Return the footer of a file with no rows, and its columns. Schemas that compare equal may differ in metadata."""
    footer = read_footer(pa.BufferReader(_by_pyarrow(pa.ipc.read_schema(pa.py_buffer(schema)), None)))
    lists = {id: (LIST, encoded(LIST, value)) for id, (type, value) in footer.items() if type == LIST}
    return footer | lists, branches_of(footer)


def _page_rows(table: pa.Table, batches: Indices | None, leaves: int) -> int:
    """Return the rows in a page: whole batches, where those are of one size and not too large."""
    row_size = max(1.0, float(row_bytes(table).mean()))
    rows = max(_PAGE_BYTES, leaves * _PAGE_BYTES_PER_LEAF) / row_size
    sizes = [1] if batches is None else np.diff(batches)
    size = int(sizes[0])
    if np.any(np.not_equal(sizes[:-1], size)) or size > max(rows, _LARGEST_PAGE_BYTES / row_size):
        size = 1
    return size * max(1, round(rows / size))


def _write_general(column: pa.Table, leaves: int, page_rows: int, at: int, sink: pa.NativeFile) -> Iterator[Pages]:
    """Have pyarrow write one column as a file of its own, and copy the pages."""
    data = _by_pyarrow(column.schema, column, max_rows_per_page=page_rows)
    footer = read_footer(pa.BufferReader(data))
    if len(footer[ROW_GROUPS][1][1]) > 1:  # pyarrow starts another after 2**26 rows
        raise TensorError(f"WriteTensors: a Parquet shard cannot hold {len(column):,} rows. Use smaller batches.")
    return _copy_pages(data, footer, leaves, at, sink)


def _copy_pages(data: pa.Buffer, footer: Struct, leaves: int, at: int, sink: pa.NativeFile) -> Iterator[Pages]:
    """Copy the pages of a file of one row group to a file that has `at` bytes so far."""
    for pages in pages_in(pa.BufferReader(data), footer, range(leaves)):
        moved = pages._replace(start=at, offsets=pages.offsets + (at - pages.start))
        at += sink.write(data[pages.start : int(pages.offsets[-1])])
        yield moved


def _by_pyarrow(schema: pa.Schema, table: pa.Table | None, **options: Any) -> pa.Buffer:
    out = pa.BufferOutputStream()
    with pq.ParquetWriter(
        out,
        schema,
        use_dictionary=False,  # the loader would read one for each batch, and Zstandard finds the repeats as well
        compression="zstd",
        compression_level=1,
        data_page_size=1 << 28,
        write_batch_size=1 << 16,
        write_statistics=False,
        write_page_index=True,
        write_page_checksum=True,
        **options,
    ) as writer:
        if table is not None:
            writer.write_table(table, row_group_size=table.num_rows)
    return out.getvalue()
