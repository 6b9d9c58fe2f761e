"""Gathering sequences into packed rows, which are still ragged."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_tensor.arrow.null_items import refuse_null_items
from beam_tensor.arrow.ragged import Indices, as_lists, as_ragged, combined, lengths_of, sum_runs
from beam_tensor.arrow.schemas import ragged_levels
from beam_tensor.arrow.sequences import Sequences
from beam_tensor.arrow.sizes import TEXTS
from beam_tensor.arrow.take import take_rows, take_runs
from beam_tensor.chunks import marks
from beam_tensor.chunks.accounting import drop_rows, merge_rows
from beam_tensor.chunks.chunk import PRIVATE, Chunk
from beam_tensor.chunks.items import items_by_row
from beam_tensor.chunks.tally import Fate, count_items, count_rows
from beam_tensor.errors import RowError, TensorError
from beam_tensor.steps.overflow import refuse_long_rows, truncate
from beam_tensor.steps.pack.options import PackOptions
from beam_tensor.steps.pack.segments import Segments
from beam_tensor.steps.unpad import open_unpadded

# The column of gathered rows that lists the lengths of their segments.
SEGMENT_LENGTHS = f"{PRIVATE}segment_lengths"
_UNEQUAL = "Name only one of them, and the other becomes a list with an entry for each segment."


def open_for_packing(table: pa.Table, options: PackOptions) -> list[Sequences]:
    columns = open_unpadded("Pack", table, options.columns, _UNEQUAL)
    if len(columns[0].lengths) > 1:
        raise TensorError(
            f"Pack: column {options.columns[0]!r} is {columns[0].field.type}, whose items are ragged too. "
            "Flatten it in MapTables first, or use Pad."
        )
    return columns


def admit(chunk: Chunk, options: PackOptions) -> tuple[Chunk, Indices]:
    """Apply the policies. Return the rows to pack, and which rows of the chunk they were."""
    columns, name = open_for_packing(chunk.table, options), options.columns[0]
    if options.overflow == "error":
        refuse_long_rows("Pack", columns[0], [options.length], "`length`")
    lengths = columns[0].lengths[0]
    dropped = (lengths == 0) | ((lengths > options.length) & (options.overflow == "drop"))
    nulls = np.any([np.asarray(column.lists[0].is_null()) for column in columns], axis=0)

    def reasons(_: Chunk) -> pa.Array:
        return pc.if_else(
            pa.array(lengths[dropped] == 0), f"{name} is empty", f"{name} is longer than {options.length}"
        )

    kept, rows = drop_rows(chunk, dropped, reasons), np.flatnonzero(~dropped)
    limit = options.length if options.overflow == "truncate" else None
    admitted = truncate("Pack", kept, open_for_packing(kept.table, options), limit, options.keep)
    try:
        for column in open_for_packing(admitted.table, options):
            refuse_null_items("Pack", column, "Replace it in MapTables first.")
    except RowError as error:
        raise RowError(rows[error.row], error.problem, error.mend) from None
    return admitted.with_counts(count_rows(Fate.NULL, nulls.sum())), rows


def lengths_in(chunk: Chunk, options: PackOptions) -> Indices:
    """Return the items in each admitted or gathered row."""
    return lengths_of(combined(chunk.table.column(options.columns[0])))


def gather(admitted: Chunk, segments: Segments, options: PackOptions, shares: bool = False) -> Chunk:
    """Join the segments of each packed row. The other columns become lists, with an entry for each segment.

    If `shares`, the entries are dictionaries, so that the pieces of a sequence do not yet copy its other values.
    """
    others = admitted.with_table(admitted.table.drop_columns(list(options.columns)))
    if shares:
        shared = [_shared(column, segments.sequences) for column in others.table.columns]
        entries = others.with_rows(pa.table(shared, others.table.schema.names), segments.sequences)
    else:
        entries = others.take(segments.sequences)
    fields, arrays = [], []
    for field in admitted.table.schema:
        if field.name in options.columns:
            items = take_runs(combined(admitted.table.column(field.name)).flatten(), segments.starts, segments.lengths)
            arrays.append(as_lists(items, sum_runs(segments.lengths, segments.counts), field.type))
            fields.append(field)
        else:
            values = combined(entries.table.column(field.name))
            fields.append(_list_field(field, values.type))
            arrays.append(as_lists(values, segments.counts, fields[-1].type))
    table = pa.table(arrays, schema=pa.schema(fields)).append_column(
        SEGMENT_LENGTHS, as_lists(pa.array(segments.lengths), segments.counts, pa.list_(pa.int64()))
    )
    if added := len(segments.lengths) - len(admitted):
        by_row = {name: items_by_row(others.table, name, others.lengths) for name in others.table.schema.names}
        repeats = {name: n[segments.sequences].sum() - n.sum() for name, n in by_row.items() if n is not None}
        entries = entries.with_counts(count_rows(Fate.ADDED, added) + count_items(Fate.REPEATED, repeats))
    return merge_rows(entries, table, segments.counts)


def _shared(column: pa.ChunkedArray, rows: Indices) -> pa.DictionaryArray:
    if column.type in TEXTS and len(column):  # an earlier step may have repeated one text in many rows
        return combined(column.dictionary_encode("encode")).take(rows)
    return pa.DictionaryArray.from_arrays(rows.astype(np.int32), combined(column))


def copy_shared(table: pa.Table) -> pa.Table:
    """Give each segment its own copy of the values that `gather` let the pieces of a sequence share."""
    for index, field in enumerate(table.schema):
        if pa.types.is_dictionary(field.type.value_type):
            entries, counts = as_ragged(combined(table.column(index)))
            values = take_rows(pa.table({"": entries.dictionary}), np.asarray(entries.indices, np.int64)).column(0)
            field = field.with_type(pa.list_(field.type.value_field.with_type(values.type)))
            table = table.set_column(index, field, as_lists(combined(values), counts, field.type))
    return table


def join_parts(parts: Chunk, counts: Indices) -> Chunk:
    """Join each run of `counts` gathered rows, which are parts of one packed row that several chunks gave."""
    arrays = []
    for column in parts.table.columns:
        entries, lengths = as_ragged(combined(column))
        arrays.append(as_lists(entries, sum_runs(lengths, counts), column.type))
    return merge_rows(parts, pa.table(arrays, schema=parts.table.schema), counts)


def _list_field(field: pa.Field, entry: pa.DataType) -> pa.Field:
    """Return the field for lists of a column's values, marked so that the report counts the same items as before."""
    metadata = dict(field.metadata or {})
    if marks.has_padding(field):
        metadata[marks.LEVELS] = str(int(marks.mark_of(field, marks.LEVELS) or 1) + 1)
    elif not ragged_levels(field.type):
        metadata[marks.DERIVED] = "true"
    return pa.field(field.name, pa.list_(pa.field("item", entry, field.nullable)), False, metadata or None)
