"""Checking the arguments of `KCore`, summarising each chunk's keys, and dropping the rows outside the core."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from beam_tensor.arguments import check_count, check_name
from beam_tensor.arrow.ragged import combined
from beam_tensor.arrow.value_index import ValueIndex
from beam_tensor.chunks import marks
from beam_tensor.chunks.accounting import Mask, drop_rows
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.errors import TensorError
from beam_tensor.kernels.hashing import Words
from beam_tensor.steps.by_key import in_one_schema, require_keys
from beam_tensor.steps.fitting import Combiner, UsesFitted
from beam_tensor.steps.k_core.peeling import Peeling, as_binary, summary_of
from beam_tensor.steps.keys import hash_keys, without_filler
from beam_tensor.steps.planner import Planner, Rows
from beam_tensor.steps.step import Step


class KCoreStep(Step):
    name = "KCore"
    drops_rows = True

    def __init__(self, min_counts: Mapping[str, int]) -> None:
        if not isinstance(min_counts, Mapping) or not min_counts:
            raise TensorError(
                f"KCore: min_counts must map columns to counts, as {{user: 5, item: 5}}, not {min_counts!r}."
            )
        self.min_counts = {
            check_name("KCore: each key of min_counts", name): check_count(f"KCore: the count of {name!r}", count)
            for name, count in min_counts.items()
        }
        self.label = ", ".join(self.min_counts)

    def operations(self, planner: Planner, rows: Rows) -> Rows:
        rows, core = planner.run(rows, in_one_schema(rows.facts)), Core(self.min_counts)
        return planner.zip(rows, core, planner.fit(core, rows, None))


class Core(Combiner, UsesFitted[ValueIndex]):
    """Its table has the hashes of the values that are left without rows. A row stays if it holds none of those."""

    keeps_rows, bounded_growth = False, True

    def __init__(self, min_counts: Mapping[str, int]) -> None:
        self._min_counts, self._columns = min_counts, list(min_counts)

    def columns_read(self, schema: pa.Schema | None) -> frozenset[str] | None:
        return None if schema is None else frozenset([*self._columns, *[marks.ROW_MASK] * marks.has_row_mask(schema)])

    def summarise(self, chunk: Chunk) -> pa.Table:
        return summary_of(*self._values(without_filler(chunk).table))

    def merger(self) -> Peeling:
        return Peeling(list(self._min_counts.values()))

    def merge(self, summaries: list[pa.Table]) -> pa.Table:
        peeling = self.merger()
        for summary in summaries:
            peeling.add(summary)
        return peeling.result()

    def finish(self, summary: pa.Table | None) -> pa.Table:
        return self.merge([]) if summary is None or "hash" not in summary.schema.names else summary

    def prepare(self, fitted: pa.Table) -> ValueIndex:
        return ValueIndex(combined(fitted.column("hash")))

    def apply(self, chunk: Chunk, dropped: ValueIndex | None) -> Chunk:
        chunk = without_filler(chunk)
        is_dropped = np.logical_or.reduce(self._is_dropped(chunk.table, dropped).T)
        return drop_rows(chunk, is_dropped, partial(self._reasons, dropped))

    def _is_dropped(self, table: pa.Table, dropped: ValueIndex | None) -> Mask:
        hashes, values = self._values(table)
        return np.zeros(values.shape, bool) if dropped is None else (dropped.find(as_binary(hashes)) >= 0)[values]

    def _reasons(self, dropped: ValueIndex | None, rows: Chunk) -> pa.Array:
        reasons = [f"its {name} is left with fewer than {count} rows" for name, count in self._min_counts.items()]
        return pa.array(reasons).take(self._is_dropped(rows.table, dropped).argmax(axis=1))

    def _values(self, table: pa.Table) -> tuple[Words, NDArray[np.int32]]:
        """Return the hashes of the columns' values, and for each row and column the index of its own."""
        require_keys("KCore", table.schema, self._columns)
        hashes, values = list[Words](), np.empty((table.num_rows, len(self._columns)), np.int32)
        for index, name in enumerate(self._columns):
            column, places = combined(table.column(name)), np.arange(table.num_rows)
            if pa.types.is_nested(column.type) and not pa.types.is_struct(column.type):
                raise TensorError(f"KCore: column {name!r} holds lists. Put KCore before Group, on single events.")
            if pa.types.is_integer(column.type) or column.type in (pa.string(), pa.large_string()):
                encoded = column.dictionary_encode(null_encoding="encode")
                column, places = encoded.dictionary, encoded.indices.to_numpy()
            values[:, index] = places + sum(map(len, hashes))
            # The index tells user 7 from item 7.
            hashes.append(np.column_stack(list(hash_keys([column]).values())) + np.uint64(index))
        return np.concatenate(hashes), values
