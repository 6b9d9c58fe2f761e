"""What becomes of rows that are too long: an error, truncating, splitting or dropping."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from beam_tensor.arrow.ragged import Indices, as_lists, offsets_of
from beam_tensor.arrow.sequences import Sequences
from beam_tensor.arrow.sizes import check_row_bytes, row_bytes
from beam_tensor.arrow.take import take_runs
from beam_tensor.chunks import marks
from beam_tensor.chunks.accounting import Mask, count_truncation, repeat_rows
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.items import count_real_items, is_counted
from beam_tensor.chunks.tally import Fate, Tally, count_items, count_rows
from beam_tensor.errors import RowError, TensorError
from beam_tensor.steps.special_tokens import spare_special_tokens
from beam_tensor.steps.step import RowStage

OVERFLOWS = ("error", "truncate", "split", "drop")
KEEPS = ("start", "end")


def refuse_unused_keep(step: str, overflow: str, keep: str) -> None:
    if overflow == "split" and keep == "end":
        raise TensorError(
            f"{step}: `keep` is only for truncation, and rows are split from their start. "
            "Leave it out, or cut the rows from their end with Slide first."
        )


def too_long(column: Sequences, limits: Sequence[int]) -> Mask:
    """Tell for each row whether it passes the limit of some level."""
    long = np.zeros(len(column.lengths[0]), bool)
    for level, limit in enumerate(limits):
        long |= column.sum_by_row(level, column.lengths[level] > limit) > 0
    return long


def refuse_long_rows(step: str, column: Sequences, limits: Sequence[int], setting: str) -> None:
    for level, (lengths, limit) in enumerate(zip(column.lengths, limits, strict=False)):
        if len(long := np.flatnonzero(lengths > limit)):
            what, policies = ("an inner list", "truncate or drop") if level else ("a row", "truncate, split or drop")
            raise RowError(
                column.row_of(level, int(long[0])),
                f"{step}: column {column.field.name!r} has {what} of {lengths[long[0]]} items, above length {limit}",
                f"Raise {setting}, or set `overflow` to {policies}.",
            )


def count_opened(columns: Sequence[Sequences]) -> Tally:
    """Count null rows, which are taken as empty, and the items of tensors, which were not counted when read."""
    nulls = np.any([np.asarray(column.lists[0].is_null()) for column in columns], axis=0)
    items = {column.field.name: len(column.items) for column in columns if not is_counted(column.field)}
    return count_rows(Fate.NULL, nulls.sum()) + count_items(Fate.IN, items)


def truncate_runs(starts: Indices, lengths: Indices, width: int | Indices, keep: str) -> tuple[Indices, Indices]:
    """Return the start and the length of what stays of each run of items."""
    kept = np.minimum(lengths, width)
    return starts + (lengths - kept) if keep == "end" else starts, kept


def truncate(step: str, chunk: Chunk, columns: Sequence[Sequences], length: int | None, keep: str) -> Chunk:
    """Make the columns plain lists of at most `length` items."""
    if length is not None:  # of lists of lists, only whole inner ones are lost
        flat = [column for column in columns if len(column.lengths) == 1]
        columns = [*spare_special_tokens(step, flat, length, keep), *(c for c in columns if len(c.lengths) > 1)]
    table, truncated, lost = chunk.table, np.zeros(len(chunk), bool), {}
    for column in columns:
        name, lengths, entries = column.field.name, column.lengths[0], _entries(column)
        array = as_lists(entries, lengths, pa.list_(entries.type))
        if length is not None and (long := lengths > length).any():
            starts, kept = truncate_runs(offsets_of(lengths)[:-1], lengths, length, keep)
            array, truncated = as_lists(take_runs(entries, starts, kept), kept, array.type), truncated | long
            lost[name] = len(column.items) - count_real_items(pa.table({name: array}))[name]
        table = table.set_column(table.schema.get_field_index(name), _as_items(column, array), array)
    return count_truncation(chunk.with_table(table, count_opened(columns)), truncated, lost)


def split_row_bytes(table: pa.Table, columns: Sequence[Sequences], length: int) -> Indices:
    """Return the bytes that each row will take once it is split and its other columns repeat."""
    others = row_bytes(table.drop_columns([column.field.name for column in columns]))
    return row_bytes(table) + others * (_pieces(columns[0], length) - 1)


def check_split_bytes(table: pa.Table, columns: Sequence[Sequences], length: int) -> Indices:
    mend = "Its other columns repeat with each piece, so leave the large ones out."
    return check_row_bytes(split_row_bytes(table, columns, length), mend)


@dataclass(frozen=True)
class SplitLongRows(RowStage):
    """Cut each row of some columns into rows of `length` items and a remainder. Other columns repeat."""

    open: Callable[[pa.Table], Sequence[Sequences]]
    length: int
    keeps_rows, adds_rows = False, True

    def output_bytes(self, chunk: Chunk) -> Indices:
        return check_split_bytes(chunk.table, self.open(chunk.table), self.length)

    def __call__(self, chunk: Chunk, /) -> Chunk:
        columns = self.open(chunk.table)
        pieces = _pieces(columns[0], self.length)
        rows = np.repeat(np.arange(len(chunk)), pieces)
        before = (np.arange(len(rows)) - offsets_of(pieces)[rows]) * self.length
        lengths = np.minimum(columns[0].lengths[0][rows] - before, self.length)

        others = chunk.table.drop_columns([column.field.name for column in columns])
        split = repeat_rows(chunk.with_table(others, count_opened(columns)), pieces)
        arrays = dict(zip(split.table.schema.names, split.table.columns, strict=True))
        fields = {field.name: field for field in chunk.table.schema}
        for column in columns:
            name, entries = column.field.name, _entries(column)
            arrays[name] = as_lists(entries, lengths, pa.list_(entries.type))
            fields[name] = _as_items(column, arrays[name])
        return split.with_table(pa.table([arrays[name] for name in fields], schema=pa.schema(fields.values())))


def _entries(column: Sequences) -> pa.Array:
    return column.lists[1] if len(column.lists) > 1 else column.items


def _as_items(column: Sequences, lists: pa.Array) -> pa.Field:
    """A mask that is cut like the items holds items from then on."""
    return marks.with_marks(column.field.with_type(lists.type), {marks.DERIVED: None})


def _pieces(column: Sequences, length: int) -> Indices:
    return np.maximum(1, -(-column.lengths[0] // length))
