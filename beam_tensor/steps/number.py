"""The order that `Number` gives rows, by a sample sort."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_tensor.arguments import check_names, require_columns
from beam_tensor.arrow.bfloat16 import is_bfloat16
from beam_tensor.arrow.compact import compact
from beam_tensor.arrow.conform import conform
from beam_tensor.arrow.ragged import Indices, combined
from beam_tensor.arrow.records import widen_bfloat16
from beam_tensor.arrow.row_hash import hash_rows
from beam_tensor.arrow.take import take_rows
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.cutting import Cut
from beam_tensor.chunks.facts import Facts
from beam_tensor.errors import TensorError
from beam_tensor.steps.partitioning import SAMPLES_PER_CHUNK, choose_splitters, sample_by_size
from beam_tensor.steps.planner import Planner, Rows
from beam_tensor.steps.step import Routed, Router, Routing, Step, Totals
from beam_tensor.steps.text_order import Spellings, require_true_order, spellings_of

# Two hashes, because among a billion rows two different ones would often share 64 bits.
_HASH_SEEDS = (0, 1)
# The start of a long key divides ranges as well as all of it.
_SAMPLED_KEY_LENGTH = 1024


class NumberStep(Step):
    name = "Number"

    def __init__(self, by: str | Sequence[str] | None = None) -> None:
        self.by = () if by is None else check_names("Number: by", by)
        self.label = ", ".join(self.by)

    def operations(self, planner: Planner, rows: Rows) -> Rows:
        keeps_order = rows.facts.has_order and not self.by
        return planner.numbered(rows) if keeps_order else planner.run(rows, [Sorting(self.by)])

    def stages(self, facts: Facts, chunk_bytes: int) -> Sequence[Router]:
        return [Sorting(self.by)]


class _Sample(NamedTuple):
    keys: pa.Table
    rows: Indices
    weights: np.ndarray  # the bytes that each stands for


@dataclass(frozen=True)
class Sorting(Router):
    """Gives each receiver a range of keys. The ranges differ from run to run, but the order across them does not."""

    by: tuple[str, ...] = ()
    needs_positions, measures = False, True

    def measure(self, chunk: Chunk, sizes: Indices, cut: Cut) -> tuple[_Sample, dict[str, Spellings]]:
        rows, weights = sample_by_size(sizes, cut)
        sampled = take_rows(chunk.table, rows)
        for name in set(self.by) - set(sampled.schema.names):  # other tables may have it
            sampled = sampled.append_column(name, pa.nulls(len(rows)))
        sample = _shrunk(_Sample(sort_keys(sampled, self.by), rows, weights), cut)
        return sample, spellings_of(chunk.table, self.by)

    def plan(self, totals: Totals) -> Routing:
        require_true_order("Number", (spellings for _, spellings in totals.measures))
        schema = sort_keys(conform(pa.table({}), totals.schema), self.by).schema
        samples = [sample for sample, _ in totals.measures]
        keys = with_tiebreak(
            pa.concat_tables(conform(sample.keys, schema) for sample in samples),
            np.repeat(np.arange(len(samples)), [len(sample.rows) for sample in samples]),
            np.concatenate([sample.rows for sample in samples]),
        )
        count = min(totals.cut.count_chunks(totals.rows, totals.size), keys.num_rows + 1)
        weights = np.concatenate([sample.weights for sample in samples])
        return Routing(count, keys.take(choose_splitters(sorted_order(keys), weights, count)), range(len(samples)))

    def route(self, chunk: Chunk, splitters: pa.Table, index: int) -> Iterator[Routed]:
        ranges = np.zeros(len(chunk), np.int64)
        if splitters.num_rows:
            keys = with_tiebreak(sort_keys(chunk.table, self.by), index, np.arange(len(chunk)))
            ranges = range_of_rows(keys, splitters)
        yield Routed(chunk, ranges)

    def assemble(self, chunk: Chunk, receiver: int, shared: pa.Table) -> Chunk:
        chunk = chunk.with_table(chunk.table.combine_chunks())
        return chunk.take(sorted_order(sort_keys(chunk.table, self.by)))


def _shrunk(sample: _Sample, cut: Cut) -> _Sample:
    """Keep a sample of large keys small: by their starts if those tell them apart, or else by fewer of them."""
    keys, budget = sample.keys, max(1 << 16, cut.chunk_bytes // SAMPLES_PER_CHUNK)
    if keys.nbytes <= budget:
        return sample
    starts = pa.table([_start_of(column) for column in keys.columns], schema=keys.schema)
    if 2 * len(np.unique(hash_rows(starts.select(range(keys.num_columns - len(_HASH_SEEDS))), 0))) > keys.num_rows:
        return sample._replace(keys=starts)
    count = max(1, keys.num_rows * budget // keys.nbytes)
    chosen = (2 * np.arange(count) + 1) * keys.num_rows // (2 * count)
    return _Sample(compact(keys.take(chosen)), sample.rows[chosen], np.full(count, sample.weights.sum() / count))


def _start_of(keys: pa.ChunkedArray) -> pa.ChunkedArray:
    if keys.type in (pa.string(), pa.large_string()):
        return pc.utf8_slice_codeunits(keys, 0, _SAMPLED_KEY_LENGTH)
    return pc.binary_slice(keys, 0, _SAMPLED_KEY_LENGTH) if keys.type in (pa.binary(), pa.large_binary()) else keys


def sort_keys(table: pa.Table, by: Sequence[str]) -> pa.Table:
    """Return the columns to sort by: `by`, then hashes of the row. Rows that tie on all of them are identical."""
    require_columns("Number", by, table.schema.names)
    for name in by:
        if pa.types.is_nested(type := table.field(name).type):
            raise TensorError(f"Number: column {name!r} is {type}, which has no order. Set `by` to numbers or text.")
    columns = [sortable(table, name) for name in by]
    columns += [hash_rows(table, seed) for seed in _HASH_SEEDS]
    return pa.table(columns, names=[*by, *(f"beam_tensor.hash{seed}" for seed in _HASH_SEEDS)])


def sortable(table: pa.Table, name: str) -> pa.Array:
    """Return a column in a type that Arrow can sort, in the order of its values."""
    column = combined(table.column(name))
    if is_bfloat16(table.field(name)):
        return widen_bfloat16(column)
    if isinstance(column.type, pa.BaseExtensionType):
        return column.storage
    return column.cast(pa.float32()) if pa.types.is_float16(column.type) else column


def with_tiebreak(keys: pa.Table, table_index: int | Indices, rows: Indices) -> pa.Table:
    """Tell identical rows apart by where they were found, so that a million of them can span several ranges."""
    indices = np.broadcast_to(table_index, rows.shape).astype(np.int64)
    return keys.append_column("beam_tensor.table", pa.array(indices)).append_column("beam_tensor.row", pa.array(rows))


def sorted_order(keys: pa.Table) -> Indices:
    names = [str(index) for index in range(keys.num_columns)]  # Arrow reads a name that starts with a dot as a path
    return np.asarray(pc.sort_indices(keys.rename_columns(names), [(name, "ascending") for name in names]), np.int64)


def range_of_rows(keys: pa.Table, splitters: pa.Table) -> Indices:
    """Return how many splitters come before each row."""
    order = sorted_order(pa.concat_tables([keys, splitters], promote_options="permissive"))
    ranges = np.empty(len(order), np.int64)
    ranges[order] = np.cumsum(order >= keys.num_rows)
    return ranges[: keys.num_rows]
