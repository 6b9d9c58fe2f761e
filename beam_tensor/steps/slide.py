"""One row for each window of a row's lists."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from beam_tensor.arguments import check_choice, check_count, check_names
from beam_tensor.arrow.limits import MAX_ROW_BYTES, format_bytes
from beam_tensor.arrow.ragged import Indices, lengths_of, offsets_of
from beam_tensor.arrow.sizes import row_bytes
from beam_tensor.arrow.sublists import sublists
from beam_tensor.chunks.accounting import count_truncation, repeat_rows, with_recounted
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.facts import Facts
from beam_tensor.chunks.items import count_real_items
from beam_tensor.chunks.tally import Fate, count_items
from beam_tensor.errors import RowError
from beam_tensor.steps.lists import open_lists
from beam_tensor.steps.step import RowStage, Step

# A chunk cannot be cut inside a row, so a long row is first cut into spans of this many windows.
_WINDOWS_PER_SPAN = 256
# No list is longer, and products of such numbers fit 64 bits.
_LONGEST = 2**40


class SlideStep(Step):
    name = "Slide"

    def __init__(
        self, columns: str | Sequence[str], length: int, stride: int | None = None, anchor: str = "end"
    ) -> None:
        self._columns = check_names("Slide: columns", columns)
        self._length = min(check_count("Slide: length", length), _LONGEST)
        self._stride = self._length if stride is None else min(check_count("Slide: stride", stride), _LONGEST)
        check_choice("Slide: anchor", anchor, ("start", "end"))
        self._from_end = anchor == "end"
        self.label = f"{', '.join(self._columns)}, {length}"

    def stages(self, facts: Facts, chunk_bytes: int) -> Sequence[RowStage]:
        """The windows of the spans are those of the row, since spans overlap, or leave gaps, just as windows do."""
        windows = _Windows(self._columns, self._length, self._stride, self._from_end)
        span, step = (_WINDOWS_PER_SPAN - 1) * self._stride + self._length, _WINDOWS_PER_SPAN * self._stride
        truncates_above = self._length if self._stride > self._length else None
        return [_Spans(self._columns, span, step, self._from_end, truncates_above), windows]


@dataclass
class _Windows(RowStage):
    columns: tuple[str, ...]
    length: int
    stride: int
    from_end: bool
    keeps_rows, adds_rows = False, True

    def __call__(self, chunk: Chunk, /) -> Chunk:
        columns, lengths = self._open(chunk.table)
        if any(lists.type != chunk.table.field(name).type for name, lists in columns.items()):
            chunk = with_recounted(chunk, _with_lists(chunk.table, chunk.table.schema, columns))
        if not len(chunk) or lengths.max() <= self.length:
            return chunk
        counts = self._count(lengths)
        rows = np.repeat(np.arange(len(chunk)), counts)
        starts, kept = self._windows(lengths[rows], counts, rows)
        windows = {name: sublists(lists, starts, kept, rows) for name, lists in columns.items()}

        repeated = repeat_rows(chunk.with_table(chunk.table.drop_columns(list(columns))), counts)
        table = _with_lists(repeated.table, chunk.table.schema, windows)
        before, after = (count_real_items(each.select(self.columns)) for each in (chunk.table, table))
        tally = count_items(Fate.REPEATED, after - before) + count_items(Fate.TRUNCATED, before - after)
        return repeated.with_table(table, tally)

    def output_bytes(self, chunk: Chunk) -> np.ndarray | None:
        lengths = self._open(chunk.table)[1]
        if not len(chunk) or lengths.max() <= self.length:
            return None
        slid, others = row_bytes(chunk.table.select(self.columns)), row_bytes(chunk.table.drop_columns(self.columns))
        sizes = self._count(lengths) * (others + slid * (np.minimum(lengths, self.length) / np.maximum(lengths, 1)))
        if sizes.max() > MAX_ROW_BYTES:
            problem = f"Slide: one row would be repeated to {format_bytes(sizes.max())} at once"
            raise RowError(int(sizes.argmax()), problem, "Raise `stride`, or leave its large columns out with Select.")
        return np.asarray(sizes)

    def facts_after(self, facts: Facts, before: Facts) -> Facts:
        return replace(facts, size=facts.size and facts.size * max(1, self.length / self.stride))

    def _open(self, table: pa.Table) -> tuple[dict[str, pa.Array], Indices]:
        columns = dict(zip(self.columns, open_lists("Slide", table, self.columns), strict=True))
        lengths, *others = map(lengths_of, columns.values())
        for name, other in zip(self.columns[1:], others, strict=True):
            if len(rows := np.flatnonzero(other != lengths)):
                both = f"{self.columns[0]!r} and {name!r} have {lengths[rows[0]]} and {other[rows[0]]} items"
                mend = (
                    "Columns slide together only if their lengths are equal. Leave one out of `columns` to repeat it."
                )
                raise RowError(rows[0], f"Slide: columns {both}", mend)
        return columns, lengths

    def _count(self, lengths: Indices) -> Indices:
        """Step until a window reaches the other end, or the next would lie wholly beyond it."""
        return np.maximum(lengths - max(0, self.length - self.stride) - 1, 0) // self.stride + 1

    def _windows(self, lengths: Indices, counts: Indices, rows: Indices) -> tuple[Indices, Indices]:
        """Return each window's start and length, given the length of its row."""
        first, index = offsets_of(counts), np.arange(len(rows))
        from_anchor = (first[1:][rows] - 1 - index if self.from_end else index - first[rows]) * self.stride
        kept = np.minimum(lengths - from_anchor, self.length)
        return lengths - from_anchor - kept if self.from_end else from_anchor, kept


@dataclass
class _Spans(_Windows):
    # The length above which a row loses items between its windows. Such rows are counted here, while each is one.
    truncates_above: int | None

    def __call__(self, chunk: Chunk, /) -> Chunk:
        if self.truncates_above is not None:
            chunk = count_truncation(chunk, self._open(chunk.table)[1] > self.truncates_above, {})
        return super().__call__(chunk)


def _with_lists(table: pa.Table, schema: pa.Schema, lists: dict[str, pa.Array]) -> pa.Table:
    """Return the schema's columns: the given lists, and the rest from `table`."""
    columns = [lists[name] if name in lists else table.column(name) for name in schema.names]
    fields = [field.with_type(column.type) for field, column in zip(schema, columns, strict=True)]
    return pa.Table.from_arrays(columns, schema=pa.schema(fields))
