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
from beam_tensor.arrow.schemas import PortableSchema
from beam_tensor.arrow.sizes import fixed_row_bytes
from beam_tensor.chunks.accounting import Mask
from beam_tensor.chunks.chunk import PRIVATE, Chunk
from beam_tensor.chunks.cutting import Cut
from beam_tensor.chunks.facts import Facts
from beam_tensor.chunks.joining import join_schemas
from beam_tensor.steps.join.broadcast import no_other
from beam_tensor.steps.join.index import JoinIndex
from beam_tensor.steps.join.keys import Keys, other_keys, read_keys
from beam_tensor.steps.join.options import OTHER_KEYS, OTHER_VALUES, JoinOptions
from beam_tensor.steps.join.sides import check_sides, finish, take_matches
from beam_tensor.steps.keys import HIGH, LOW, column_of, hash_keys
from beam_tensor.steps.partitioning import choose_splitters, sample_by_size
from beam_tensor.steps.place import Placing
from beam_tensor.steps.step import Routed, Router, Routing, RowStage, Totals

# A row's position, which it goes back to. It is -1 in the rows of the other table.
_HOME = f"{PRIVATE}join.home"

# For each row, four words that sort it: the halves of its key's hash, its time, and its position plus one.
_SortKeys = NDArray[np.uint64]


class _Sample(NamedTuple):
    is_other: bool
    schema: PortableSchema
    keys: Chunk  # which pickles its schema whole
    rows: Indices
    weights: np.ndarray


class _Ranges(NamedTuple):
    splitters: _SortKeys
    types: tuple[pa.DataType, ...]
    # That of the rows, whose columns could all be null while they travelled with the other table.
    schema: PortableSchema


@dataclass
class OpenJoin(RowStage):
    """Opens the step's entry in the report, which is to count the rows and not the other table."""

    bounded_growth = True

    def __call__(self, chunk: Chunk) -> Chunk:
        return chunk


@dataclass
class MatchInRanges(Router):
    """Takes the rows and then the other table, and gives the rows with their matches, in no useful order."""

    options: JoinOptions
    # While the pipeline is built, both sides come in one chunk, which does not tell this.
    empty_rows: Chunk | None
    measures = True
    keeps_rows = False

    def measure(self, chunk: Chunk, sizes: Indices, cut: Cut) -> _Sample:
        is_other, (rows, weights) = OTHER_KEYS in chunk.table.schema.names, sample_by_size(sizes, cut)
        names = [OTHER_KEYS] if is_other else [name for name in self.options.keys if name in chunk.table.schema.names]
        keys = Chunk(chunk.table.select(names)).take(rows)
        return _Sample(is_other, PortableSchema(chunk.table.schema), keys, rows, weights)

    def plan(self, totals: Totals) -> Routing:
        samples: Sequence[_Sample] = totals.measures
        if not samples[-1].is_other:
            raise no_other()
        schema = join_schemas(("the rows", sample.schema.schema) for sample in samples if not sample.is_other)
        if self.empty_rows is not None:
            schema = self.empty_rows.table.schema
        elif not schema.names:  # there was no chunk of rows
            schema = pa.schema(dict.fromkeys(self.options.keys, pa.null()))
        empty = conform(pa.table({}), totals.schema)
        types = check_sides(conform(empty, schema), empty, self.options)

        # Each row is about to grow by its match.
        rows = next(start for start, sample in zip(totals.starts, samples, strict=True) if sample.is_other)
        other_bytes = sum(sample.weights.sum() for sample in samples if sample.is_other)
        match_bytes = max(other_bytes / max(1, totals.rows - rows), fixed_row_bytes(totals.schema))
        growth = rows * match_bytes
        scale = 1 + growth / max(1, sum(sample.weights.sum() for sample in samples if not sample.is_other))
        count = totals.cut.count_chunks(totals.rows, totals.size + growth)

        sampled, weights = [], []
        for start, sample in zip(totals.starts, samples, strict=True):
            if sample.is_other:
                table, homes = other_keys(conform(sample.keys.table, empty.select([OTHER_KEYS]).schema)), -1
            else:
                table = conform(sample.keys.table, pa.schema(map(schema.field, self.options.keys)))
                homes = start + sample.rows
            sampled.append(_sort_keys(read_keys(table, types, self.options), homes))
            weights.append(sample.weights * (1 if sample.is_other else scale))
        keys = np.concatenate(sampled)
        splitters = keys[choose_splitters(np.argsort(_as_bytes(keys)), np.concatenate(weights), count)]
        return Routing(count, _Ranges(splitters, types, PortableSchema(schema)), [s.is_other for s in samples])

    def route(self, chunk: Chunk, ranges: _Ranges, is_other: bool) -> Iterator[Routed]:
        if not is_other:
            homes = chunk.start + np.arange(len(chunk))
            keys = _sort_keys(read_keys(chunk.table, ranges.types, self.options), homes)
            yield Routed(_with_homes(chunk, homes), _receivers(keys, ranges.splitters)[0])
            return
        other = read_keys(other_keys(chunk.table), ranges.types, self.options)
        # Repeats are refused or left out here, since many of one key would all go to one receiver.
        rows = np.delete(np.arange(len(chunk)), JoinIndex(other, self.options).repeats)
        keys = _sort_keys(other, -1)[rows]
        receivers, is_tied = _receivers(keys, ranges.splitters)
        carried, carried_to = _carried(keys[is_tied], ranges.splitters)
        sent = chunk.take(np.append(rows, rows[is_tied][carried]))
        yield Routed(_with_homes(sent, np.full(len(sent), -1)), np.append(receivers, carried_to))

    def assemble(self, chunk: Chunk, receiver: int, ranges: _Ranges) -> Chunk:
        is_other = column_of(chunk.table, _HOME) < 0
        other = Chunk(chunk.table.select([OTHER_KEYS, OTHER_VALUES])).take(np.flatnonzero(is_other)).table
        rows = chunk.with_table(chunk.table.drop_columns([OTHER_KEYS, OTHER_VALUES])).take(np.flatnonzero(~is_other))
        table = conform(rows.table, ranges.schema.schema.append(rows.table.field(_HOME)))
        index = JoinIndex(read_keys(other_keys(other), ranges.types, self.options), self.options)
        found = index.find(read_keys(table, ranges.types, self.options))
        matches = take_matches(combined(other.column(OTHER_VALUES)), found)
        return rows.with_table(table.append_column(OTHER_VALUES, matches))


@dataclass
class ReturnHome(Placing):
    """Puts the rows back in their order."""

    # What was known of them before they met the other table.
    known: Facts
    measures = True

    def destinations(self, chunk: Chunk) -> Indices:
        return column_of(chunk.table, _HOME)

    def facts_after(self, facts: Facts, before: Facts) -> Facts:
        moved = {name: getattr(facts, name) for name in ("schema", "size", "positions", "measured", "cut", "grain")}
        return replace(self.known, **moved, fitted=facts.fitted, grown=True, spread=False)


@dataclass
class AddMatches(RowStage):
    options: JoinOptions
    bounded_growth = True

    def __post_init__(self) -> None:
        self.keeps_rows = self.options.how == "left"

    def __call__(self, chunk: Chunk) -> Chunk:
        rows = chunk.with_table(chunk.table.drop_columns([_HOME, OTHER_VALUES]))
        return finish(rows, combined(chunk.table.column(OTHER_VALUES)), self.options)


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
