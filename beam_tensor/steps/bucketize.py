"""Replacing numbers with the ids of their intervals."""

import math
import os
from collections.abc import Mapping, Sequence
from itertools import pairwise
from numbers import Integral, Real
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from beam_tensor.arguments import check_count, check_names
from beam_tensor.arrow.bfloat16 import is_bfloat16
from beam_tensor.arrow.records import widen_bfloat16
from beam_tensor.chunks import marks
from beam_tensor.chunks.cells import Cells, open_cells
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.errors import TensorError
from beam_tensor.steps.fitting import Fit
from beam_tensor.steps.ids import id_column, require_no_targets
from beam_tensor.steps.planner import Planner, Rows
from beam_tensor.steps.quantiles import MAX_BINS, histogram_of, merge_histograms, quantile_intervals
from beam_tensor.steps.step import RowStage
from beam_tensor.steps.vocabulary.table import LEAST_ID, NULL_ID, PADDING_ID

# So that an interval spans many of the histogram's bins.
MAX_QUANTILES = MAX_BINS // 16


class BucketizeStep(Fit[NDArray[np.float64]]):
    """Its table has the start of each interval, of which the first is -inf, or no row if nothing was counted."""

    name = "Bucketize"
    shared = False
    bounded_growth = True

    def __init__(
        self,
        column: str | Sequence[str],
        boundaries: Sequence[float] | None = None,
        *,
        quantiles: int | None = None,
        where: str | None = None,
        fit_on: str | None = None,
        load: str | os.PathLike[str] | None = None,
    ) -> None:
        self.columns = check_names("Bucketize: column", column)
        if sum(source is not None for source in (boundaries, quantiles, load)) != 1:
            raise TensorError("Bucketize: set one of `boundaries`, `quantiles` and `load`.")
        self.boundaries = None if boundaries is None else _check_boundaries(boundaries)
        self.quantiles = 0 if quantiles is None else check_count("Bucketize: quantiles", quantiles, least=2)
        if self.quantiles > MAX_QUANTILES:
            raise TensorError(f"Bucketize: quantiles must be at most {MAX_QUANTILES:,}, not {quantiles:,}.")
        if boundaries is not None and (where is not None or fit_on is not None):
            raise TensorError("Bucketize: `boundaries` are not fitted. Leave out `where` and `fit_on`.")
        super().__init__(where, fit_on, load)
        if boundaries is not None:
            self.learns = self.takes_splits = False

    @property
    def table_names(self) -> tuple[str, ...]:
        return self.columns if self.boundaries is None else ()

    def operations(self, planner: Planner, rows: Any) -> Rows | Mapping[str, Rows]:
        if self.boundaries is None:
            return super().operations(planner, rows)
        return planner.run(rows, [_GivenBoundaries(self.columns, self.boundaries)])

    def check_fitted(self, schema: pa.Schema, rows: int) -> None:
        if "start" not in schema.names or not pa.types.is_floating(schema.field("start").type):
            raise TensorError("It is not from Bucketize, which saves the column `start`, of floats.")

    def restore(self, loaded: pa.Table) -> pa.Table:
        starts = loaded.column("start").to_numpy()
        if len(starts) and not (starts[0] == -np.inf and (starts[1:] > starts[:-1]).all()):
            raise TensorError("The values of `start` must rise from -inf.")
        return loaded

    def summarise(self, chunk: Chunk) -> pa.Table:
        cells = open_cells(self.name, chunk, self.columns[0], self.counted_rows(chunk))
        values, real = _numbers(cells).astype(np.float64), cells.real_values()
        return histogram_of(values[~np.isnan(values) & (True if real is None else real)])

    def merge(self, summaries: list[pa.Table]) -> pa.Table:
        return merge_histograms(summaries)

    def finish(self, summary: pa.Table | None) -> pa.Table:
        starts, counts = quantile_intervals(histogram_of(np.zeros(0)) if summary is None else summary, self.quantiles)
        return pa.table({"start": starts, "count": counts})

    def prepare(self, fitted: pa.Table) -> NDArray[np.float64]:
        return np.array(fitted.column("start"), np.float64)

    def apply(self, chunk: Chunk, starts: NDArray[np.float64] | None) -> Chunk:
        cells = open_cells(self.name, chunk, self.columns[0])
        ids = _ids(cells, np.zeros(0) if starts is None else starts[1:])
        if starts is not None and not len(starts) and (ids >= LEAST_ID).any():
            raise TensorError(
                f"Bucketize: no value of {self.columns[0]!r} was counted, so it has no quantiles. "
                + self.mend_for_nothing_counted
            )
        return _with_ids(chunk, cells, ids)


class _GivenBoundaries(RowStage):
    bounded_growth = True

    def __init__(self, columns: Sequence[str], boundaries: NDArray[Any]) -> None:
        self.columns, self.boundaries = columns, boundaries

    def __call__(self, chunk: Chunk, /) -> Chunk:
        for name in self.columns:
            cells = open_cells("Bucketize", chunk, name)
            chunk = _with_ids(chunk, cells, _ids(cells, self.boundaries))
        return chunk


def _ids(cells: Cells, boundaries: NDArray[Any]) -> NDArray[np.int32]:
    values = _numbers(cells)
    if values.dtype.kind == "f":  # or 0.7 in a column of float32 would lie below the boundary 0.7
        with np.errstate(over="ignore"):
            boundaries = boundaries.astype(values.dtype)
    ids = np.searchsorted(boundaries, values, "right").astype(np.int32) + np.int32(LEAST_ID)
    ids[np.isnan(values) | np.asarray(cells.items.is_null(), bool)] = NULL_ID
    if cells.real is not None:
        ids[~cells.real] = PADDING_ID
    return ids


def _with_ids(chunk: Chunk, cells: Cells, ids: NDArray[np.int32]) -> Chunk:
    require_no_targets("Bucketize", cells.field)
    field, array = id_column(cells, ids, {marks.RESERVES_IDS: "true"})
    return chunk.with_table(chunk.table.set_column(chunk.table.schema.get_field_index(field.name), field, array))


def _numbers(cells: Cells) -> NDArray[Any]:
    """Return the values, with 0 for null."""
    items = widen_bfloat16(cells.items) if is_bfloat16(cells.field) else cells.items
    if pa.types.is_decimal(items.type):  # by way of text, since Arrow's own cast can miss the nearest float
        items = items.cast(pa.string()).cast(pa.float64())
    elif pa.types.is_null(items.type):
        items = items.cast(pa.float64())
    elif not (pa.types.is_integer(items.type) or pa.types.is_floating(items.type)):
        raise TensorError(
            f"Bucketize: column {cells.field.name!r} holds {items.type}, not numbers. Convert it with Compute."
        )
    if pa.types.is_float16(items.type):  # for which Arrow cannot fill nulls
        return np.asarray(items.cast(pa.float32()).fill_null(0), np.float16)
    return np.asarray(items.fill_null(0))


def _check_boundaries(boundaries: Any) -> NDArray[Any]:
    given = list(boundaries) if isinstance(boundaries, list | tuple | range | np.ndarray) else []
    are_numbers = all(isinstance(each, Real) and not isinstance(each, bool) and math.isfinite(each) for each in given)
    if not given or not are_numbers or any(low >= high for low, high in pairwise(given)):
        raise TensorError(f"Bucketize: boundaries must be a list of finite, rising numbers, not {boundaries!r}.")
    # Integers stay exact beyond 2**53.
    are_integers = all(isinstance(each, Integral) and abs(int(each)) < 2**63 for each in given)
    return np.array(given, np.int64 if are_integers else np.float64)
