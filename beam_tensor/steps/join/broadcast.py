"""A join in which every worker gets the whole other table, and the rows stay where they are."""

import threading
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from beam_tensor.arrow.conform import concatenate
from beam_tensor.arrow.limits import check_bytes
from beam_tensor.arrow.ragged import Indices, combined
from beam_tensor.arrow.sizes import row_bytes, rows_vary
from beam_tensor.chunks.chunk import PRIVATE, Chunk
from beam_tensor.chunks.facts import Facts
from beam_tensor.errors import TensorError
from beam_tensor.steps.fitting import Combiner, UsesFitted
from beam_tensor.steps.join.index import JoinIndex
from beam_tensor.steps.join.keys import other_keys, read_keys
from beam_tensor.steps.join.options import OTHER_VALUES, JoinOptions
from beam_tensor.steps.join.sides import check_sides, finish, take_matches
from beam_tensor.steps.keys import column_of

# The table reaches the workers as one element, which Beam caps at 2 GiB.
MAX_BYTES = 1 << 30
# Values up to this size cannot make a chunk much larger than it was.
_SMALL_VALUES = 64
_FOUND, _FOUND_BYTES = f"{PRIVATE}join.found", f"{PRIVATE}join.found_bytes"


class GatherOther(Combiner):
    def summarise(self, chunk: Chunk) -> pa.Table:
        return chunk.table

    def merge(self, summaries: list[pa.Table]) -> pa.Table:
        mend = "Join whole data sets before Batch, and leave `broadcast` out, or name fewer `columns`."
        check_bytes("Join: the copy of `other` for each worker", sum(s.nbytes for s in summaries), MAX_BYTES, mend)
        return concatenate(summaries)

    def finish(self, summary: pa.Table | None) -> pa.Table:
        if summary is None:
            raise no_other()
        return summary


def no_other() -> TensorError:
    return TensorError("Join: `other` holds no table, so its columns are unknown. Give it at least one of no rows.")


class WholeOther:
    """The other table, and its index. That is made for the first rows, whose types decide how keys are compared."""

    def __init__(self, table: pa.Table, options: JoinOptions) -> None:
        self._table, self._options = table, options
        self._indexes, self._indexing = dict[tuple[pa.DataType, ...], JoinIndex](), threading.Lock()
        self.values = combined(table.column(OTHER_VALUES))
        sizes = row_bytes(table.select([OTHER_VALUES]))
        # With a last entry for the rows that have no match.
        self.sizes = np.append(sizes, sizes.min()) if sizes.max(initial=0) > _SMALL_VALUES else None

    def find(self, rows: pa.Table) -> Indices:
        options = self._options
        types = check_sides(rows, self._table, options)
        with self._indexing:
            if types not in self._indexes:
                self._indexes[types] = JoinIndex(read_keys(other_keys(self._table), types, options), options)
        return self._indexes[types].find(read_keys(rows, types, options))


@dataclass
class _UsesOther(UsesFitted[WholeOther]):
    options: JoinOptions
    # The other table without rows, if its schema is known before the job starts.
    empty_other: Chunk | None

    def prepare(self, fitted: pa.Table) -> WholeOther:
        return WholeOther(fitted, self.options)

    def probe(self, empty: Chunk) -> Chunk | None:
        return None if self.empty_other is None else self.apply(empty, self.prepare(self.empty_other.table))


class FindMatches(_UsesOther):
    """Notes each row's match and its size, so that a chunk can be cut up before it grows."""

    bounded_growth = True

    def apply(self, chunk: Chunk, other: WholeOther | None) -> Chunk:
        assert other is not None
        found = other.find(chunk.table)
        table = chunk.table.append_column(_FOUND, pa.array(found))
        if other.sizes is not None:
            table = table.append_column(_FOUND_BYTES, pa.array(other.sizes[found]))
        return chunk.with_table(table)


class TakeMatches(_UsesOther):
    def __init__(self, options: JoinOptions, empty_other: Chunk | None) -> None:
        super().__init__(options, empty_other)
        self.keeps_rows = options.how == "left"

    def output_bytes(self, chunk: Chunk) -> np.ndarray | None:
        if _FOUND_BYTES not in chunk.table.schema.names:
            return None
        return np.asarray(row_bytes(chunk.table) + column_of(chunk.table, _FOUND_BYTES))

    def apply(self, chunk: Chunk, other: WholeOther | None) -> Chunk:
        assert other is not None
        matches = take_matches(other.values, column_of(chunk.table, _FOUND))
        notes = [name for name in (_FOUND, _FOUND_BYTES) if name in chunk.table.schema.names]
        return finish(chunk.with_table(chunk.table.drop_columns(notes)), matches, self.options)

    def facts_after(self, facts: Facts, before: Facts) -> Facts:
        """Nothing bounds the text or the lists that are added."""
        if self.empty_other is None or rows_vary(self.empty_other.table.select([OTHER_VALUES]).schema):
            return facts
        return replace(facts, measured=before.measured, grown=before.grown)
