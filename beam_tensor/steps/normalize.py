"""Giving each feature a mean of 0 and a standard deviation of 1."""

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from beam_tensor.arguments import check_names
from beam_tensor.arrow.bfloat16 import DTYPE, as_bfloat16, is_bfloat16
from beam_tensor.arrow.elements import as_elements
from beam_tensor.arrow.ragged import allocate
from beam_tensor.arrow.schemas import is_ragged, ragged_levels
from beam_tensor.arrow.sizes import row_bytes
from beam_tensor.chunks import marks
from beam_tensor.chunks.cells import Cells, open_cells
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.errors import RowError, TensorError
from beam_tensor.kernels.moments import SCALE, exact_sums
from beam_tensor.steps.fitting import Fit
from beam_tensor.steps.ids import require_no_targets

# A summary takes 800 bytes for each.
MAX_FEATURES = 65_536
_BLOCK = 1 << 16
_SUMMARY = pa.schema({"count": pa.int64(), "sum": pa.binary(), "squares": pa.binary()})
_FITTED = pa.schema({"mean": pa.float64(), "std": pa.float64(), "count": pa.int64()})

_Sums = tuple[int, int, int]  # a feature's count, and its exact sum and sum of squares


@dataclass(frozen=True)
class Scaling:
    means: NDArray[np.float64]
    divisors: NDArray[np.float64]
    counted: NDArray[np.bool_]  # whether any value of each feature was


class NormalizeStep(Fit[Scaling]):
    name = "Normalize"
    shared = False
    _loaded_features = 0

    def __init__(
        self,
        column: str | Sequence[str],
        where: str | None = None,
        fit_on: str | None = None,
        load: str | os.PathLike[str] | None = None,
    ) -> None:
        self.columns = check_names("Normalize: column", column)
        super().__init__(where, fit_on, load)

    def check_fitted(self, schema: pa.Schema, rows: int) -> None:
        types = dict(zip(schema.names, schema.types, strict=True))
        if not all(pa.types.is_floating(types.get(name, pa.null())) for name in ("mean", "std")):
            raise TensorError("It is not from Normalize, which saves the columns `mean` and `std`, of floats.")
        self._loaded_features = rows

    def restore(self, loaded: pa.Table) -> pa.Table:
        means, deviations = loaded.column("mean").to_numpy(), loaded.column("std").to_numpy()
        if not (np.isfinite(means) & np.isfinite(deviations) & (deviations >= 0)).all():
            raise TensorError("Every `mean` and `std` must be a finite number, and no `std` may be negative.")
        return loaded

    def summarise(self, chunk: Chunk) -> pa.Table:
        cells = self._open(chunk, self.counted_rows(chunk))
        if pa.types.is_null(cells.items.type):
            return _summary([])
        values, counted = _numbers(cells), cells.real_values()
        values = values.astype(np.float32) if values.itemsize == 2 and values.dtype.kind not in "iu" else values
        is_fine = np.isfinite(values) if counted is None else np.isfinite(values) | ~counted
        if not is_fine.all():
            wrong = int(is_fine.argmin())
            raise RowError(
                cells.row_of_value(wrong),
                f"Normalize: column {cells.field.name!r} holds {values[wrong]}",
                "Replace it with Compute, or leave such rows out with Filter or `where`.",
            )
        values = values.reshape(-1, cells.features)
        counted = None if counted is None else counted.reshape(values.shape)
        counts = np.full(cells.features, len(values)) if counted is None else counted.sum(axis=0)
        return _summary((int(count), *sums) for count, sums in zip(counts, exact_sums(values, counted), strict=True))

    def merge(self, summaries: list[pa.Table]) -> pa.Table:
        summaries = [summary for summary in summaries if summary.num_rows]
        if len(features := {summary.num_rows for summary in summaries}) > 1:
            raise self._mismatch(min(features), f"other rows have {max(features)}")
        by_feature = zip(*map(_sums, summaries), strict=True)
        return _summary(tuple(map(sum, zip(*parts, strict=True))) for parts in by_feature)  # type: ignore[misc]

    def finish(self, summary: pa.Table | None) -> pa.Table:
        sums = [] if summary is None else _sums(summary)
        return pa.Table.from_pylist([_moments(*feature) for feature in sums], _FITTED)

    def prepare(self, fitted: pa.Table) -> Scaling:
        means, deviations = (fitted.column(name).to_numpy().astype(np.float64) for name in ("mean", "std"))
        counts = fitted.column("count").to_numpy() if "count" in fitted.schema.names else np.ones(len(means))
        return Scaling(means, np.where(deviations > 0, deviations, 1), counts != 0)

    def output_bytes(self, chunk: Chunk) -> np.ndarray | None:
        type = self._open(chunk).items.type
        return row_bytes(chunk.table) * (4 // type.byte_width) if _is_narrow_integer(type) else None

    def apply(self, chunk: Chunk, scaling: Scaling | None) -> Chunk:
        cells = self._open(chunk)
        require_no_targets(self.name, cells.field)
        if pa.types.is_null(cells.items.type):
            return chunk
        if (features := self._loaded_features if scaling is None else len(scaling.means)) not in (0, cells.features):
            raise self._mismatch(cells.features, f"what was fitted has {features}")
        if scaling is not None:
            self._require_counted(cells, scaling)
        values = _numbers(cells)
        out = allocate(values.shape, np.float32 if values.dtype.kind in "iu" else values.dtype)
        out[:] = values
        if scaling is not None and features:
            _scale(values, cells.real, scaling, out)
        items = as_elements(out)
        if cells.items.null_count:
            items = pa.array(items.to_numpy(), mask=np.asarray(cells.items.is_null()))
        array, field = cells.nest(items), cells.field
        if (blank := marks.mark_of(field, marks.PAD_VALUE)) and items.type != cells.items.type:
            item = marks.decode_value(blank, cells.lists[0].type.value_type).cast(array.type.value_type, safe=False)
            field = marks.with_marks(field, {marks.PAD_VALUE: marks.encode_value(item)})
        field = marks.with_marks(field.with_type(array.type), dict.fromkeys(marks.of_items(field).keys() - {DTYPE}))
        return chunk.with_table(chunk.table.set_column(chunk.table.schema.get_field_index(field.name), field, array))

    def _open(self, chunk: Chunk, rows: NDArray[np.bool_] | None = None) -> Cells:
        cells = open_cells(self.name, chunk, self.columns[0], rows)
        type, place = cells.items.type, f"Normalize: column {cells.field.name!r}"
        if not (pa.types.is_integer(type) or pa.types.is_floating(type) or pa.types.is_null(type)):
            raise TensorError(f"{place} holds {type}, not integers or floats. Convert it with Compute.")
        if ragged_levels(cells.field.type) > 1 and is_ragged(cells.lists[-1].type):
            raise TensorError(
                f"{place} is {cells.field.type}, so its inner lists may or may not be frames. For a mean of each "
                "feature, give them their size with the reader's `types`, as in 'list<fixed_size_list<float32, 80>>'. "
                "For one mean of all numbers, put Normalize before Group, or flatten() the lists with Compute."
            )
        if not 0 < cells.features <= MAX_FEATURES:
            raise TensorError(
                f"{place} has {cells.features:,} features, not from 1 to {MAX_FEATURES:,}. "
                "For one mean over all its numbers, make it a ragged list with the reader's `types`."
            )
        return cells

    def _require_counted(self, cells: Cells, scaling: Scaling) -> None:
        """Refuse values of a feature that has no mean. An input without values is no error."""
        if len(scaling.counted) and scaling.counted.all():
            return
        real = cells.real_values()
        present = (np.ones(len(cells.items), bool) if real is None else real).reshape(-1, cells.features).any(axis=0)
        if len(lacking := np.flatnonzero(present & ~scaling.counted if len(scaling.counted) else present)):
            what = repr(self.columns[0]) + (f", feature {lacking[0]}," if scaling.counted.any() else "")
            mend = self.mend_for_nothing_counted
            raise TensorError(f"Normalize: no value of {what} was counted, so it has no mean. {mend}")

    def _mismatch(self, features: int, other: str) -> TensorError:
        return TensorError(
            f"Normalize: column {self.columns[0]!r} has {features} features, but {other}. Give all items one shape."
        )


def _is_narrow_integer(type: pa.DataType) -> bool:
    return bool(pa.types.is_integer(type) and type.byte_width < 4)


def _numbers(cells: Cells) -> NDArray[Any]:
    """Return the values without a copy. What stands in the place of a null means nothing."""
    items, dtype = cells.items, cells.items[:0].to_numpy().dtype
    values = np.frombuffer(
        items.buffers()[1] or b"", dtype, len(items), items.offset * dtype.itemsize * bool(len(items))
    )
    return as_bfloat16(values) if is_bfloat16(cells.field) else values


def _scale(values: NDArray[Any], real: NDArray[np.bool_] | None, scaling: Scaling, out: NDArray[Any]) -> None:
    """Work in float64, in blocks that stay in the cache."""
    features = len(scaling.means)
    step = -(-_BLOCK // features) * features
    for start in range(0, len(values), step):
        block = slice(start, start + step)
        scaled = values[block].astype(np.float64).reshape(-1, features)
        with np.errstate(all="ignore"):  # for the sake of what stands in the place of nulls
            scaled -= scaling.means
            scaled /= scaling.divisors
            np.copyto(out[block], scaled.reshape(-1), "unsafe", True if real is None else real[block])


def _moments(count: int, total: int, squares: int) -> dict[str, float]:
    if not count:
        return {"mean": 0.0, "std": 0.0, "count": 0}
    # The root is taken of a whole number, with 64 bits to spare. Python rounds a quotient of integers correctly.
    spread = math.isqrt((count * squares - total * total) << 128)
    return {"mean": total / (count << SCALE), "std": spread / (count << (SCALE + 64)), "count": count}


def _summary(sums: Iterable[_Sums]) -> pa.Table:
    rows = [{"count": count, "sum": _bytes(total), "squares": _bytes(squares)} for count, total, squares in sums]
    return pa.Table.from_pylist(rows, _SUMMARY)


def _bytes(number: int) -> bytes:
    return number.to_bytes(number.bit_length() // 8 + 1, signed=True)


def _sums(summary: pa.Table) -> list[_Sums]:
    return [
        (count, int.from_bytes(total, signed=True), int.from_bytes(squares, signed=True))
        for count, total, squares in zip(*summary.to_pydict().values(), strict=True)
    ]
