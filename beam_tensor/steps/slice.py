"""Python's slice of each row's list."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa

from beam_tensor.arguments import check_names, require_new_column
from beam_tensor.arrow.conform import conform
from beam_tensor.arrow.ragged import Indices, lengths_of
from beam_tensor.arrow.sequences import open_sequences
from beam_tensor.arrow.sublists import sublists
from beam_tensor.chunks import marks
from beam_tensor.chunks.accounting import count_truncation
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.columns import NewColumn, arrange_columns
from beam_tensor.chunks.facts import Facts
from beam_tensor.chunks.items import count_real_items
from beam_tensor.errors import RowError, TensorError
from beam_tensor.steps.lists import open_lists
from beam_tensor.steps.special_tokens import tokens_at_risk
from beam_tensor.steps.step import RowStage, Step


class SliceStep(Step, RowStage):
    name = "Slice"

    def __init__(
        self,
        columns: str | Sequence[str],
        start: int | None = None,
        stop: int | None = None,
        into: str | Sequence[str] | None = None,
    ) -> None:
        self._columns = check_names("Slice: columns", columns)
        self._start, self._stop = _check_index("start", start), _check_index("stop", stop)
        self._into = None if into is None else check_names("Slice: into", into)
        if self._into and len(self._into) != len(self._columns):
            raise TensorError(f"Slice: into must have a name for each of {list(self._columns)}, not {into!r}.")
        bounds = ":".join("" if index is None else str(index) for index in (self._start, self._stop))
        self.label = f"{', '.join(self._columns)}[{bounds}]" + (f" into {', '.join(self._into)}" if self._into else "")
        self.bounded_growth = self._into is None

    def __call__(self, chunk: Chunk, /) -> Chunk:
        table, truncated = chunk.table, np.zeros(len(chunk), bool)
        for name in self._columns:
            (lists,) = open_lists(self.name, chunk.table, [name])
            self._refuse_to_cut_special_tokens(chunk.table, name)
            sliced, is_shorter = self._slice(name, chunk.table.field(name).type, lists)
            table = table.set_column(
                table.schema.get_field_index(name), table.field(name).with_type(sliced.type), sliced
            )
            truncated |= is_shorter
        if self._into is None:
            lost = count_real_items(chunk.table.select(self._columns)) - count_real_items(table.select(self._columns))
            return count_truncation(chunk.with_table(table), truncated, lost)
        columns: dict[str, str | NewColumn] = {name: name for name in table.schema.names}
        for name, copy in zip(self._columns, self._into, strict=True):
            require_new_column(self.name, copy, table.schema.names, "Set `into` to another name, or leave it out.")
            columns[copy] = NewColumn(table.field(name), table.column(name))
        return arrange_columns(self.name, chunk, columns)

    def facts_after(self, facts: Facts, before: Facts) -> Facts:
        return replace(facts, size=facts.size and 2 * facts.size) if self._into else facts

    def _refuse_to_cut_special_tokens(self, table: pa.Table, name: str) -> None:
        """A slice that only limits the length is truncation. Any other, such as a shift, means what it says."""
        if not self._start and (self._stop or 0) > 0:
            width, keep, mark = self._stop or 0, "start", marks.CLOSING_IDS
        elif (self._start or 0) < 0 and self._stop is None:
            width, keep, mark = -(self._start or 0), "end", marks.OPENING_IDS
        else:
            return
        if not (tokens := marks.integers_of(table.field(name), mark)):
            return
        (column,) = open_sequences(self.name, table, [name])
        if len(column.lengths) == 1 and (at_risk := tokens_at_risk(column, width, keep)).any():
            raise RowError(
                int(at_risk.argmax()),
                f"Slice: column {name!r} would lose the special tokens {tokens}, which its model expects",
                f"Truncate with Tokenize's `max_length`, or with `overflow: truncate, keep: {keep}` in Pad, Pack or "
                "Bucket. Those keep them.",
            )

    def _slice(self, name: str, type: pa.DataType, lists: pa.Array) -> tuple[pa.Array, np.ndarray]:
        """Return the slices, and which rows lost something. Lists of one size are of one size afterwards too."""
        lengths = lengths_of(lists)
        starts = _clamp(self._start or 0, lengths)
        kept = np.maximum((lengths if self._stop is None else _clamp(self._stop, lengths)) - starts, 0)
        sliced = sublists(lists, starts, kept)
        if pa.types.is_fixed_size_list(type) or isinstance(type, pa.FixedShapeTensorType):
            whole = type.list_size if pa.types.is_fixed_size_list(type) else type.shape[(type.permutation or [0])[0]]
            if not (size := len(range(whole)[self._start : self._stop])):
                raise TensorError(f"Slice: column {name!r} has {whole} items in every row, and the slice takes none.")
            sliced = conform(pa.table({name: sliced}), pa.schema({name: pa.list_(lists.type.value_field, size)}))[0]
        return sliced, kept < lengths


def _check_index(name: str, index: Any) -> int | None:
    if index is not None and (isinstance(index, bool) or not isinstance(index, Integral)):
        raise TensorError(f"Slice: {name} must be a whole number, negative to count from the end, not {index!r}.")
    return None if index is None else max(-(2**62), min(int(index), 2**62))


def _clamp(index: int, lengths: Indices) -> Indices:
    return np.maximum(lengths + index, 0) if index < 0 else np.minimum(lengths, index)
