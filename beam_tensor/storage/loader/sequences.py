"""Reading the sequences in a batch's column, whether they are ragged, padded or packed."""

from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from beam_tensor.arrow.ragged import Indices, offsets_of, sum_runs
from beam_tensor.errors import TensorError
from beam_tensor.storage.loader.arrays import Arrays
from beam_tensor.storage.loader.tokens import Padding, dense, padding_of


class Sequences(NamedTuple):
    items: NDArray[Any]  # of all sequences, end to end
    lengths: Indices

    @property
    def firsts(self) -> NDArray[np.bool_]:
        """True for each item that starts a sequence."""
        firsts = np.zeros(len(self.items), bool)
        firsts[offsets_of(self.lengths)[:-1][self.lengths > 0]] = True
        return firsts

    def lines_up_with(self, other: "Sequences") -> bool:
        return np.array_equal(self.lengths, other.lengths)

    def where(self, kept: NDArray[np.bool_]) -> "Sequences":
        return Sequences(self.items[kept], sum_runs(kept, self.lengths))

    def cut_at(self, firsts: NDArray[np.bool_]) -> "Sequences":
        """Return the same items as other sequences, which start where `firsts` is true."""
        return Sequences(self.items, np.diff(np.flatnonzero(firsts), append=len(self.items)))

    def padded(self, value: int, least_width: int = 1) -> NDArray[Any]:
        """Return a matrix with a row for each sequence, padded on the right."""
        matrix = np.full((len(self.lengths), self.lengths.max(initial=least_width)), value, self.items.dtype)
        matrix[np.arange(matrix.shape[1]) < self.lengths[:, None]] = self.items
        return matrix

    def split(self) -> list[NDArray[Any]]:
        return np.split(self.items, offsets_of(self.lengths)[1:])[:-1]


class SequenceColumn(NamedTuple):
    name: str
    padding: Padding
    nested: bool = False  # Pack makes a list of lists of a column that it does not pack

    @classmethod
    def of(cls, schema: pa.Schema, name: str, beside: "SequenceColumn | None" = None) -> Self:
        """Describe a column. `beside` is the column of ids that it belongs to."""
        padding = padding_of(schema, name)
        if padding.kind == "masked":  # another tool's mask is read as one more column
            padding = Padding("none", row_mask=padding.row_mask)
        if beside and padding.column == "" and padding.kind == beside.padding.kind:
            padding = padding._replace(column=beside.padding.column)
        return cls(name, padding, bool(beside and beside.padding.packed and not padding.packed))

    @property
    def columns(self) -> list[str]:
        return [self.name, *self.padding.columns]

    def read(self, arrays: Arrays, dtype: type = np.int64) -> Sequences:
        """Return a sequence for each segment of packed rows, and otherwise one for each row."""
        rows = refuse_nulls(self.name, arrays[self.name])
        if self.nested:
            matrix, lengths = dense(refuse_nulls(self.name, np.concatenate(list(rows))), dtype)
            return Sequences(matrix[np.arange(matrix.shape[1]) < lengths[:, None]], lengths)
        matrix, lengths = dense(rows, dtype)
        segments = self.padding.segments(arrays, lengths, matrix.shape[1])
        real = segments != 0
        unpadded = Sequences(matrix[real], real.sum(axis=1))
        return unpadded.cut_at(_starts(segments)[real]) if self.padding.packed else unpadded

    def sequences_in_rows(self, arrays: Arrays) -> Indices:
        """Return how many sequences each packed row holds."""
        matrix, lengths = dense(arrays[self.name])
        return _starts(self.padding.segments(arrays, lengths, matrix.shape[1])).sum(axis=1)


def refuse_nulls(name: str, rows: NDArray[Any]) -> NDArray[Any]:
    if any(part is None or np.ma.isMaskedArray(part) for part in (rows if rows.dtype == object else [rows])):
        raise TensorError(f"open_dataset: there are nulls in {name!r}. Drop those rows in the job, with Filter.")
    return rows


def _starts(segments: NDArray[np.int64]) -> NDArray[np.bool_]:
    return (np.diff(segments, prepend=0) != 0) & (segments != 0)
