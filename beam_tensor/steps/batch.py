"""Marking batches in rows that are already cut at multiples of the batch size."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from beam_tensor.arguments import check_choice, check_count, require_new_column
from beam_tensor.arrow.blanks import blank, repeat
from beam_tensor.arrow.schemas import ragged_levels
from beam_tensor.arrow.sizes import fixed_row_bytes
from beam_tensor.chunks import marks
from beam_tensor.chunks.accounting import drop_rows
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.cutting import check_uncut, cut_too_late
from beam_tensor.chunks.facts import Facts, require_unbatched
from beam_tensor.chunks.padding import default_pad_value
from beam_tensor.chunks.tally import Fate, count_rows
from beam_tensor.steps.step import RowStage, Step

REMAINDERS = ("keep", "drop", "pad")


class BatchStep(Step, RowStage):
    """Only the last chunk of a data set may end in a short batch, so no other row's position changes."""

    name = "Batch"
    needs_positions = works_in_panes = bounded_growth = True

    def __init__(self, size: int, remainder: str = "keep") -> None:
        self.remainder = check_choice("Batch: remainder", remainder, REMAINDERS)
        self.size = self.grain = check_count("Batch: size", size)
        self.label, self.drops_rows = str(self.size), remainder == "drop"

    def __call__(self, chunk: Chunk, /) -> Chunk:
        require_unbatched("Batch", chunk.batches is not None)
        size, total, short = self.size, chunk.numbering.rows, len(chunk) % self.size
        if len(chunk) and (chunk.start % size or (short and chunk.start + len(chunk) != total)):
            raise cut_too_late("Batch")
        if self.remainder == "drop":
            last = np.arange(len(chunk)) >= len(chunk) - short
            chunk = drop_rows(chunk, last, f"too few rows for a last batch of {size}")
        elif self.remainder == "pad":
            chunk = add_filler("Batch", chunk, -short % size)
        offsets, total = np.append(np.arange(0, len(chunk), size), len(chunk)), self._rows_after(total)
        numbering = replace(chunk.numbering, rows=total)
        return replace(chunk, offset=min(chunk.start, total), numbering=numbering, batches=offsets)

    def facts_after(self, facts: Facts, before: Facts) -> Facts:
        require_unbatched("Batch", before.batched)
        if before.schema is not None:
            largest = self.size if self.remainder == "pad" else min(self.size, before.rows or 0)
            check_uncut(largest * fixed_row_bytes(before.schema))
        rows, most_rows = (count and self._rows_after(count) for count in (facts.rows, facts.most_rows))
        return replace(facts, rows=rows, most_rows=most_rows, batched=True, batch_size=self.size)

    def _rows_after(self, rows: int) -> int:
        return rows + {"keep": 0, "drop": -(rows % self.size), "pad": -rows % self.size}[self.remainder]


def add_filler(step: str, chunk: Chunk, rows: int) -> Chunk:
    """Append filler rows, and the column that tells them from real ones, unless an earlier output brought it."""
    table = chunk.table
    if not marks.has_row_mask(table.schema):
        require_new_column(step, marks.ROW_MASK, table.schema.names, "Rename it, or set `remainder` to keep or drop.")
        table = table.append_column(marks.derived_field(marks.ROW_MASK, pa.int8()), [np.ones(len(chunk), np.int8)])
    if rows:
        check_uncut(rows * fixed_row_bytes(table.schema))
        filler = pa.table([repeat(_filler_row(field), rows) for field in table.schema], schema=table.schema)
        table = pa.concat_tables([table, filler])
    return replace(
        chunk.with_table(table, count_rows(Fate.FILLER, rows)),
        origins=None if chunk.origins is None else np.pad(chunk.origins, (0, rows), constant_values=-1),
        truncated=None if chunk.truncated is None else np.pad(chunk.truncated, (0, rows)),
        lengths={name: np.pad(items, (0, rows)) for name, items in chunk.lengths.items()},
    )


def _filler_row(field: pa.Field) -> pa.Array:
    value = marks.mark_of(field, marks.PAD_VALUE)
    if value is None or not pa.types.is_fixed_size_list(field.type):
        return blank(field.type, None if ragged_levels(field.type) else default_pad_value(field))
    levels = [field.type]
    for _ in range(int(marks.mark_of(field, marks.LEVELS) or 1)):
        levels.append(levels[-1].value_type)
    row = marks.decode_value(value, levels.pop())
    for type in reversed(levels):
        row = pa.FixedSizeListArray.from_arrays(repeat(row, type.list_size), type=type)
    return row
