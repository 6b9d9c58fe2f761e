"""Ids by a fixed hash. A model is trained on them, so what a value gets must never change."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from beam_tensor.arguments import check_count, check_name, check_names, require_new_column
from beam_tensor.arrow.row_hash import hash_values
from beam_tensor.chunks import marks
from beam_tensor.chunks.accounting import Mask, with_columns
from beam_tensor.chunks.cells import Cells, open_cells
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.numeric_ids import require_distinct_ids
from beam_tensor.errors import RowError, TensorError
from beam_tensor.kernels.hashing import Words
from beam_tensor.steps.ids import id_column, require_no_targets
from beam_tensor.steps.step import RowStage, Step
from beam_tensor.steps.vocabulary.table import LEAST_ID, MOST_ID, NULL_ID, PADDING_ID
from beam_tensor.steps.vocabulary.values import as_values

_BYTES = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
_SPELT_AS_TEXT = (pa.types.is_integer, pa.types.is_boolean, pa.types.is_date, pa.types.is_null)


class HashStep(Step, RowStage):
    name = "Hash"
    bounded_growth = True

    def __init__(self, columns: str | Sequence[str], buckets: int, *, into: str | None = None, seed: int = 0) -> None:
        self.columns, self.buckets = check_names("Hash: columns", columns), check_count("Hash: buckets", buckets)
        if self.buckets > (most := MOST_ID - LEAST_ID + 1):
            raise TensorError(f"Hash: ids are int32, so buckets must be at most {most:,}, not {buckets:,}.")
        self.into = None if into is None else check_name("Hash: into", into)
        self._seed, self.label = check_count("Hash: seed", seed, least=0), ", ".join(self.columns)

    def __call__(self, chunk: Chunk, /) -> Chunk:
        table, columns = chunk.table, [open_cells(self.name, chunk, name) for name in self.columns]
        if self.into is None:
            for cells in columns:
                require_no_targets(self.name, cells.field)
                field, array = id_column(cells, self._ids([cells]), {marks.RESERVES_IDS: "true"})
                table = table.set_column(table.schema.get_field_index(field.name), field, array)
            return chunk.with_table(table)
        require_new_column(self.name, self.into, table.schema.names, "Set `into` to another name.")
        _require_one_shape(columns)
        field, array = id_column(columns[0], self._ids(columns), {marks.RESERVES_IDS: "true"})
        return with_columns(chunk, table.append_column(field.with_name(self.into), array), made=[self.into])

    def needs_decoded(self, schema: pa.Schema) -> frozenset[str]:
        return frozenset(self.columns)

    def _ids(self, columns: Sequence[Cells]) -> NDArray[np.int32]:
        hashes, is_null = _hashes(columns[0], self._seed)
        for cells in columns[1:]:  # hashing again in between makes the order of the columns count
            more, also_null = _hashes(cells, self._seed)
            hashes, is_null = hash_values(pa.array(hashes), self._seed) + more, is_null | also_null
        ids = (hashes % np.uint64(self.buckets)).astype(np.int32) + np.int32(LEAST_ID)
        ids[is_null] = NULL_ID
        if columns[0].real is not None:
            ids[~columns[0].real] = PADDING_ID
        return ids


def _hashes(cells: Cells, seed: int) -> tuple[Words, Mask]:
    """Hash each value's text, so that it does not matter which type a reader gave an id. Also tell which are null."""
    require_distinct_ids("Hash", cells.field)
    values, type = cells.items, cells.items.type
    if type in _BYTES or pa.types.is_fixed_size_binary(type):
        return hash_values(values, seed), np.asarray(values.is_null(), bool)
    if not (pa.types.is_floating(type) or any(test(type) for test in _SPELT_AS_TEXT)):
        raise TensorError(
            f"Hash: column {cells.field.name!r} holds {type}, not text, numbers or dates. Convert it with Compute."
        )
    values = as_values(cells.field, values)
    is_null = np.asarray(values.is_null(), bool)
    if not pa.types.is_floating(values.type):
        return hash_values(values.cast(pa.large_string()), seed), is_null
    # pandas makes floats of integers that have a gap. Only whole numbers have one spelling.
    numbers = values.fill_null(0).to_numpy()
    is_whole = (numbers == np.floor(numbers)) & (np.abs(numbers) < 2.0**63)
    spelt = pa.array(np.where(is_whole, numbers, 0).astype(np.int64)).cast(pa.large_string())
    return np.where(is_whole, hash_values(spelt, seed), hash_values(values, seed)), is_null


def _require_one_shape(columns: Sequence[Cells]) -> None:
    first, *others = columns
    for cells in others:
        problem = f"Hash: {first.field.name!r} and {cells.field.name!r} differ in shape, so they cannot be crossed"
        mend = "Cross single values before Group, or lists of equal lengths."
        if len(cells.lengths) != len(first.lengths):
            raise TensorError(f"{problem}. {mend}")
        for level, (ours, theirs) in enumerate(zip(first.lengths, cells.lengths, strict=True)):
            if len(differing := np.flatnonzero(ours != theirs)):
                raise RowError(first.row_of(level, int(differing[0])), problem, mend)
