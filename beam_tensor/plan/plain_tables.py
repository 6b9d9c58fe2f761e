"""Plain tables as chunks without positions, so that every step takes both."""

from dataclasses import replace

import pyarrow as pa

from beam_tensor.arrow.conform import conform, plain_table
from beam_tensor.arrow.limits import MAX_NESTING
from beam_tensor.arrow.ragged import as_ragged, combined
from beam_tensor.chunks import marks
from beam_tensor.chunks.chunk import UNNUMBERED, Chunk
from beam_tensor.chunks.tally import count_input


def as_chunk(element: pa.Table | pa.RecordBatch) -> Chunk:
    table = plain_table(element)
    fields = [_as_before_pickling(field, table.column(field.name)) for field in table.schema]
    table = conform(table, pa.schema(fields))
    return Chunk(table, tally=count_input(table))


def unnumbered(chunk: Chunk) -> Chunk:
    """Return a chunk's rows as a plain table travels, with the counts and seeds so far."""
    numbering = replace(UNNUMBERED, seeds=chunk.numbering.seeds)
    return replace(chunk, offset=0, numbering=numbering, batches=None, origins=None, replaces=None)


def _as_before_pickling(field: pa.Field, parts: pa.ChunkedArray) -> pa.Field:
    """Beam pickles the user's tables, which makes pyarrow forget that a tensor of ours has no null cells."""
    if not (marks.has_padding(field) or marks.mark_of(field, marks.DERIVED)):
        return field
    column, sizes = combined(parts), list[int]()
    levels = int(marks.mark_of(field, marks.LEVELS) or 1) if marks.has_padding(field) else MAX_NESTING
    while pa.types.is_fixed_size_list(column.type) and len(sizes) < levels:
        sizes.append(column.type.list_size)
        if (column := as_ragged(column).items).null_count:
            return field
    type = column.type
    for size in reversed(sizes):
        type = pa.list_(pa.field("item", type, nullable=False), size)
    return field.with_type(type)
