"""The arguments of `Bucket`, checked."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from beam_tensor.arguments import check_choice, check_count, check_names
from beam_tensor.errors import TensorError
from beam_tensor.steps.batch import REMAINDERS
from beam_tensor.steps.overflow import KEEPS, OVERFLOWS, refuse_unused_keep
from beam_tensor.steps.seeds import Seed


class BucketOptions:
    def __init__(
        self,
        column: str | Sequence[str],
        boundaries: Sequence[int],
        size: int | None = None,
        max_cells: int | None = None,
        overflow: str = "error",
        remainder: str = "keep",
        seed: int | None = None,
        keep: str = "start",
        measure: str = "equal",
    ) -> None:
        self.columns = check_names("Bucket: column", column)
        self.overflow = check_choice("Bucket: overflow", overflow, OVERFLOWS)
        self.remainder = check_choice("Bucket: remainder", remainder, REMAINDERS)
        self.keep = check_choice("Bucket: keep", keep, KEEPS)
        self.measure = check_choice("Bucket: measure", measure, ["equal", "max"])
        if measure == "max" and overflow == "split":
            raise TensorError("Bucket: columns of unequal lengths cannot be split. Set `overflow` to truncate or drop.")
        self.boundaries = _check_boundaries(boundaries)
        self.sizes, self.max_cells = _sizes(self.boundaries, size, max_cells), max_cells  # rows in each bucket's batch
        self.seed: Seed = Seed("Bucket", seed)
        self.label, self.drops_rows = f"{', '.join(self.columns)}, seed={self.seed}", "drop" in (overflow, remainder)
        refuse_unused_keep("Bucket", overflow, keep)


def _check_boundaries(boundaries: Any) -> tuple[int, ...]:
    entries = boundaries.tolist() if isinstance(boundaries, np.ndarray) else boundaries
    if not isinstance(entries, list | tuple | range) or not entries:
        raise TensorError(f"Bucket: boundaries must be a list of lengths, such as [64, 128], not {boundaries!r}.")
    bounds = tuple(check_count("Bucket: each boundary", entry) for entry in entries)
    if any(low >= high for low, high in pairwise(bounds)):
        raise TensorError(f"Bucket: boundaries must rise, with none repeated, not {list(bounds)}.")
    return bounds


def _sizes(boundaries: tuple[int, ...], size: Any, max_cells: Any) -> tuple[int, ...]:
    if (size is None) == (max_cells is None):
        raise TensorError("Bucket: set either `size`, the rows in a batch, or `max_cells`, its rows times its width.")
    if size is not None:
        return (check_count("Bucket: size", size),) * len(boundaries)
    cells = check_count("Bucket: max_cells", max_cells)
    if cells < boundaries[-1]:
        raise TensorError(
            f"Bucket: one row of width {boundaries[-1]} is above max_cells {cells}. "
            "Raise `max_cells`, or lower the last boundary."
        )
    return tuple(cells // boundary for boundary in boundaries)
