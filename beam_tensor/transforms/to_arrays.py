"""Handing rows to other Beam code as NumPy arrays."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import apache_beam as beam

from beam_tensor.arguments import check_choice
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.facts import Positions
from beam_tensor.engine.apply import apply
from beam_tensor.engine.boundary import as_chunks, facts_of
from beam_tensor.engine.event_time import row_by_row
from beam_tensor.engine.transform import displayed
from beam_tensor.errors import TensorError
from beam_tensor.storage.loader.arrays import Arrays, DecodedRows, check_array_names, choose_columns

_NEEDS_BATCHES = "ToArrays: the rows are not in batches. Put Batch or Bucket first, or set `per` to row."


class ToArrays(beam.PTransform):
    """Give dicts of NumPy arrays, as `open_dataset` does. The arrays are views, so copy one before you change it.

    Args:
        per: "row" gives a dict for each row, which is what RunInference takes. "batch" gives one for each batch, so
            `Batch` or `Bucket` must come first.
        nulls: What happens to a null among numbers: "error" stops the job, and "mask" gives a masked array.
    """

    def __init__(self, per: str = "row", *, nulls: str = "error") -> None:
        super().__init__()
        check_choice("ToArrays: per", per, ["row", "batch"])
        self._per, self._nulls = per, check_choice("ToArrays: nulls", nulls, ["error", "mask"])

    def default_label(self) -> str:
        return f"ToArrays(per {self._per})"

    def display_data(self) -> dict[str, Any]:
        return displayed({"per": self._per, "nulls": self._nulls})

    def expand(self, pcoll: beam.PCollection) -> beam.PCollection:
        chunks, facts = as_chunks(pcoll), facts_of(pcoll)
        is_plain = facts.positions is not Positions.KNOWN
        if self._per == "batch" and (is_plain or (facts.schema is not None and not facts.batched)):
            raise TensorError(_NEEDS_BATCHES)
        pardo, convert = (row_by_row, _row_arrays) if self._per == "row" else (apply, _batch_arrays)
        return chunks | "Arrays" >> pardo(partial(convert, self._nulls == "mask"), dict[str, Any])


def _batch_arrays(masked: bool, chunk: Chunk) -> Iterator[Arrays]:
    if chunk.batches is None:
        raise TensorError(_NEEDS_BATCHES)
    return _arrays(masked, chunk)


def _row_arrays(masked: bool, chunk: Chunk) -> Iterator[dict[str, Any]]:
    for arrays in _arrays(masked, chunk):
        for row in zip(*arrays.values(), strict=True):
            yield dict(zip(arrays, row, strict=True))


def _arrays(masked: bool, chunk: Chunk) -> Iterator[Arrays]:
    try:
        check_array_names(chunk.table.schema)
    except TensorError as error:
        raise TensorError("ToArrays: a column is named like a struct's `column.field`. Rename it.") from error
    decoded = DecodedRows(chunk.table, choose_columns(chunk.table.schema, chunk.table.schema.names, masked=masked))
    for begin, end in chunk.spans():
        yield decoded.rows(begin, end)
