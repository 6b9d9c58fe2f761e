"""A join of any size and skew. Both sides are cut into even ranges, and the rows then go back to their places.

Ranges are cut in the order of the key's hash, then time, then position, so a hot key fills as many as it needs. At one
time, the other table's row comes first. A row's match is thus the last row of the other table before it. That may lie
in an earlier range, so each chunk of the other table sends its last row before the start of a range there too.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from beam_tensor.arrow.conform import conform
from beam_tensor.arrow.ragged import Indices, combined
from beam_tensor.arrow.sizes import fixed_row_bytes
from beam_tensor.chunks.accounting import Mask
from beam_tensor.chunks.chunk import PRIVATE, Chunk
from beam_tensor.chunks.cutting import Cut
from beam_tensor.chunks.facts import Facts, Positions
from beam_tensor.steps.join.broadcast import no_other
from beam_tensor.steps.join.index import JoinIndex
from beam_tensor.steps.join.keys import Keys, other_keys, read_keys
from beam_tensor.steps.join.options import OTHER_VALUES, JoinOptions
from beam_tensor.steps.join.sides import as_struct, check_sides, finish, take_matches
from beam_tensor.steps.keys import HIGH, LOW, column_of, hash_keys
from beam_tensor.steps.partitioning import choose_splitters, sample_by_size
from beam_tensor.steps.place import Placing
from beam_tensor.steps.step import Routed, Router, Routing, RowStage, Totals

# A row's position, which it goes back to. It is -1 in the rows of the other table.
_HOME = f"{PRIVATE}join.home"
# Each side travels as one column, of lists of one struct. In the other side's rows that column is null, and a null
# list takes no room, where a null tensor would take its full size.
ROWS, OTHER = f"{PRIVATE}join.rows", f"{PRIVATE}join.other"
_LENGTHS = f"{PRIVATE}join.lengths."

# For each row, four words that sort it: the halves of its key's hash, its time, and its position plus one.
_SortKeys = NDArray[np.uint64]


class _Sample(NamedTuple):
    is_other: bool
    keys: Chunk  # which pickles its schema whole
    rows: Indices
    weights: np.ndarray


class _Ranges(NamedTuple):
    splitters: _SortKeys
    types: tuple[pa.DataType, ...]


@dataclass
class Box(RowStage):
    """Puts all that a row has in the one column of its side."""

    side: str
    bounded_growth = True

    def __call__(self, chunk: Chunk) -> Chunk:
        table = chunk.table
        for name, lengths in chunk.lengths.items():
            table = table.append_column(_LENGTHS + name, pa.array(lengths))
        boxes = pa.LargeListArray.from_arrays(np.arange(len(chunk) + 1), as_struct(table))
        return replace(chunk, table=pa.table({self.side: boxes}), lengths={})


@dataclass
class MatchInRanges(Router):
    """Takes the rows and then the other table, in boxes. Gives the rows with their matches, in no useful order."""

    options: JoinOptions
    measures = True
    keeps_rows = False

    def measure(self, chunk: Chunk, sizes: Indices, cut: Cut) -> _Sample:
        is_other, (rows, weights) = OTHER in chunk.table.schema.names, sample_by_size(sizes, cut)
        keys = other_keys(self._unbox(chunk.table, OTHER)) if is_other else self._unbox(chunk.table, ROWS)
        keys = keys.select([name for name in self.options.keys if name in keys.schema.names])
        return _Sample(is_other, Chunk(keys).take(rows), rows, weights)

    def plan(self, totals: Totals) -> Routing:
        samples: Sequence[_Sample] = totals.measures
        if not samples[-1].is_other:
            raise no_other()
        empty = conform(pa.table({}), totals.schema)
        no_rows, no_others = self._unbox(empty, ROWS), self._unbox(empty, OTHER)
        types = check_sides(no_rows, no_others, self.options)

        # Each row is about to grow by its match.
        rows = next(start for start, sample in zip(totals.starts, samples, strict=True) if sample.is_other)
        row_bytes, other_bytes = (sum(s.weights.sum() for s in samples if s.is_other == side) for side in (False, True))
        growth = rows * max(other_bytes / max(1, totals.rows - rows), fixed_row_bytes(no_others.schema))
        count = totals.cut.count_chunks(totals.rows, totals.size + growth)

        sampled, weights = [], []
        for start, sample in zip(totals.starts, samples, strict=True):
            side = other_keys(no_others) if sample.is_other else no_rows.select(self.options.keys)
            keys = read_keys(conform(sample.keys.table, side.schema), types, self.options)
            sampled.append(_sort_keys(keys, -1 if sample.is_other else start + sample.rows))
            weights.append(sample.weights * (1 if sample.is_other else 1 + growth / max(1, row_bytes)))
        all_keys = np.concatenate(sampled)
        splitters = all_keys[choose_splitters(np.argsort(_as_bytes(all_keys)), np.concatenate(weights), count)]
        return Routing(count, _Ranges(splitters, types), [sample.is_other for sample in samples])

    def route(self, chunk: Chunk, ranges: _Ranges, is_other: bool) -> Iterator[Routed]:
        if not is_other:
            homes = chunk.start + np.arange(len(chunk))
            keys = _sort_keys(read_keys(self._unbox(chunk.table, ROWS), ranges.types, self.options), homes)
            yield Routed(_with_homes(chunk, homes), _receivers(keys, ranges.splitters)[0])
            return
        other = read_keys(other_keys(self._unbox(chunk.table, OTHER)), ranges.types, self.options)
        # Repeats are refused or left out here, since many of one key would all go to one receiver.
        rows = np.delete(np.arange(len(chunk)), JoinIndex(other, self.options).repeats)
        keys = _sort_keys(other, -1)[rows]
        receivers, is_tied = _receivers(keys, ranges.splitters)
        carried, carried_to = _carried(keys[is_tied], ranges.splitters)
        sent = chunk.take(np.append(rows, rows[is_tied][carried]))
        yield Routed(_with_homes(sent, np.full(len(sent), -1)), np.append(receivers, carried_to))

    def assemble(self, chunk: Chunk, receiver: int, ranges: _Ranges) -> Chunk:
        homes, table, other = column_of(chunk.table, _HOME), *(self._unbox(chunk.table, side) for side in (ROWS, OTHER))
        index = JoinIndex(read_keys(other_keys(other), ranges.types, self.options), self.options)
        found = index.find(read_keys(table, ranges.types, self.options))
        table = table.append_column(OTHER_VALUES, take_matches(combined(other.column(OTHER_VALUES)), found))
        boxed = [name for name in table.schema.names if name.startswith(_LENGTHS)]
        lengths = {name.removeprefix(_LENGTHS): column_of(table, name) for name in boxed}
        rows = replace(chunk.with_rows(table.drop_columns(boxed), np.flatnonzero(homes >= 0)), lengths=lengths)
        return _with_homes(rows, homes[homes >= 0])

    def _unbox(self, table: pa.Table, side: str) -> pa.Table:
        """Return the rows of one side, in their order."""
        if side not in table.schema.names:  # that side had no chunk at all
            return pa.table({name: pa.nulls(0) for name in self.options.keys})
        return pa.Table.from_struct_array(combined(table.column(side)).flatten())


class ReturnHome(Placing):
    """Puts the rows back in their order."""

    measures = True

    def destinations(self, chunk: Chunk) -> Indices:
        return column_of(chunk.table, _HOME)


@dataclass
class AddMatches(RowStage):
    options: JoinOptions
    # What was known of the rows before they met the other table.
    known: Facts
    bounded_growth = True

    def __post_init__(self) -> None:
        # Plain tables lose the positions that they got for the exchange, so that both methods give the same.
        self.keeps_rows = self.options.how == "left" and self.known.has_order

    def __call__(self, chunk: Chunk) -> Chunk:
        rows = chunk.with_table(chunk.table.drop_columns([_HOME, OTHER_VALUES]))
        return finish(rows, combined(chunk.table.column(OTHER_VALUES)), self.options)

    def facts_after(self, facts: Facts, before: Facts) -> Facts:
        known = self.known
        moved = {name: getattr(facts, name) for name in ("schema", "size", "measured", "cut", "grain", "fitted")}
        rows = known.rows if self.options.how == "left" else None
        positions = facts.positions if known.has_order else Positions.NONE
        return replace(
            known, **moved, rows=rows, most_rows=known.row_limit, positions=positions, grown=True, spread=False
        )


def _with_homes(chunk: Chunk, homes: Indices) -> Chunk:
    return chunk.with_table(chunk.table.append_column(_HOME, pa.array(homes)))


def _sort_keys(keys: Keys, homes: Indices | int) -> _SortKeys:
    hashes, after = hash_keys(keys.on), np.broadcast_to(homes + 1, keys.is_whole.shape).astype(np.uint64)
    return np.column_stack([hashes[HIGH], hashes[LOW], keys.time_words(), after])


def _as_bytes(keys: _SortKeys) -> np.ndarray:
    """Return one string of bytes for each row, which sorts as its words do."""
    return keys.astype(">u8", order="C").view("S32").ravel()


def _receivers(keys: _SortKeys, splitters: _SortKeys) -> tuple[Indices, Mask]:
    """Return each row's range, and whether it may have the key of a splitter."""
    receivers = np.searchsorted(splitters[:, 0], keys[:, 0])
    if not len(splitters):
        return receivers, np.zeros(len(keys), bool)
    is_tied = splitters[:, 0].take(receivers, mode="clip") == keys[:, 0]
    receivers[is_tied] = np.searchsorted(_as_bytes(splitters), _as_bytes(keys[is_tied]))
    return receivers, is_tied


def _carried(keys: _SortKeys, splitters: _SortKeys) -> tuple[Indices, Indices]:
    """Return the last row up to each splitter that has the splitter's key, and the range that starts after it."""
    order = np.argsort(as_bytes := _as_bytes(keys))
    lasts = np.searchsorted(as_bytes[order], _as_bytes(splitters), "right") - 1
    ends = np.flatnonzero(lasts >= 0)
    rows = order[lasts[ends]]
    is_same_key = (keys[rows, :2] == splitters[ends, :2]).all(axis=1)
    return rows[is_same_key], ends[is_same_key] + 1
