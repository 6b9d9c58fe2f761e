"""Dropping each row that is as similar as a threshold to an earlier one. The rows wait in their chunks throughout.

1. Each row gets a MinHash signature, which is cut into bands.
2. The keys of the bands are exchanged, and give each row its candidates.
3. The candidates' signatures are fetched, and the share of hashes that agree estimates the similarity.
4. For dead letters, the row that was matched is fetched too.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_tensor.arguments import check_count, check_name
from beam_tensor.arrow.ragged import Indices
from beam_tensor.arrow.sizes import row_bytes
from beam_tensor.chunks import marks
from beam_tensor.chunks.accounting import drop_rows
from beam_tensor.chunks.chunk import CITED_ORIGIN, CITED_POSITION, PRIVATE, Chunk
from beam_tensor.chunks.facts import Facts
from beam_tensor.errors import TensorError
from beam_tensor.kernels.minhash import HASHES, find_closest, sign
from beam_tensor.steps.keys import column_of, without_filler
from beam_tensor.steps.near_dedup.candidates import (
    BANDS,
    CANDIDATES,
    IS_CANDIDATE,
    ORDINAL,
    FindCandidates,
    as_column,
    matrix_of,
)
from beam_tensor.steps.near_dedup.fetching import Fetch
from beam_tensor.steps.step import RowStage, Stage, Step
from beam_tensor.steps.words.hashing import blocks_of, require_words, words_of
from beam_tensor.steps.words.matches import with_matches

_NAME = "NearDedup"
_SIGNATURE = f"{PRIVATE}signature"
# The ordinal of the row that was matched or -1, the hashes in which the two agree, and that row's value.
_MATCH, _AGREEING, _MATCHED = (f"{PRIVATE}{name}" for name in ("match", "agreeing", "matched"))
# The chance that two rows at the threshold have a band in common.
_RECALL = 0.99
# About what a row takes for each of its bands while it asks about them.
_BAND_BYTES = 24


class NearDedupStep(Step):
    name = _NAME
    drops_rows = True
    _cites = False

    def __init__(self, column: str, threshold: float = 0.8, *, ngram: int = 5) -> None:
        self.column = self.label = check_name("NearDedup: column", column)
        is_number = isinstance(threshold, Real) and not isinstance(threshold, bool)
        if not is_number or not 0 < threshold <= 1:
            raise TensorError(f"NearDedup: threshold must be above 0 and at most 1, not {threshold!r}.")
        self.threshold: float = float(threshold)
        self.ngram: int = check_count("NearDedup: ngram", ngram)

    def for_dead_letters(self) -> Step:
        twin = copy.copy(self)
        twin._cites = True
        return twin

    def stages(self, facts: Facts, chunk_bytes: int) -> Sequence[Stage]:
        bands = count_bands(self.threshold) + 1  # the whole signature is one more, so that no exact copy is missed
        may_have_filler = facts.schema is None or marks.has_row_mask(facts.schema)
        return [
            *[_DropFiller()] * may_have_filler,
            _Sign(self.column, self.ngram, bands, needs_positions=self._cites),
            FindCandidates(bands),
            _CheckCandidates(self.threshold),
            *[_FetchMatches(self.column)] * self._cites,
            _DropMatches(self.column),
        ]


def count_bands(threshold: float) -> int:
    """Return the fewest bands that find nearly every pair at the threshold.

    >>> count_bands(0.8), count_bands(0.5)
    (21, 42)
    """
    enough = (bands for bands in range(1, HASHES) if 1 - (1 - threshold ** (HASHES // bands)) ** bands >= _RECALL)
    return HASHES // (HASHES // next(enough, HASHES))


class _DropFiller(RowStage):
    keeps_rows = False
    bounded_growth = True

    def __call__(self, chunk: Chunk) -> Chunk:
        return without_filler(chunk)


@dataclass
class _Sign(RowStage):
    column: str
    ngram: int
    bands: int
    needs_positions: bool  # to cite a row by, if its origin is unknown
    bounded_growth = True

    def output_bytes(self, chunk: Chunk) -> np.ndarray:
        return row_bytes(chunk.table) + HASHES + self.bands * _BAND_BYTES

    def __call__(self, chunk: Chunk) -> Chunk:
        require_words(_NAME, chunk.table.schema, self.column)
        signatures, keys = np.empty((len(chunk), HASHES), np.uint8), np.empty((len(chunk), self.bands), np.uint64)
        for rows, block in blocks_of(chunk.table.column(self.column)):
            # Chats that share a long system prompt, and nothing else, are not duplicates.
            sign(*words_of(block, with_system=False), self.ngram, signatures[rows], keys[rows])
        table = chunk.table.append_column(_SIGNATURE, as_column(signatures))
        return chunk.with_table(table.append_column(BANDS, as_column(keys)))


@dataclass
class _CheckCandidates(Fetch):
    threshold: float

    def wanted(self, chunk: Chunk) -> Indices:
        return matrix_of(chunk.table, CANDIDATES, np.int64)

    def offered(self, chunk: Chunk) -> pa.Table:
        return chunk.table.select([_SIGNATURE, ORDINAL])

    def receive(self, chunk: Chunk, values: pa.Table, found: Indices) -> Chunk:
        closest, agreeing = np.empty(len(chunk), np.int64), np.empty(len(chunk), np.int64)
        if len(chunk):
            ours, theirs = (matrix_of(table, _SIGNATURE, np.uint8) for table in (chunk.table, values))
            find_closest(ours, theirs, found, closest, agreeing)
        matches = np.where(agreeing >= self.threshold * HASHES, column_of(values, ORDINAL)[closest], -1)
        table = chunk.table.drop_columns([_SIGNATURE, CANDIDATES]).append_column(_MATCH, pa.array(matches))
        return chunk.with_table(table.append_column(_AGREEING, pa.array(agreeing)))


@dataclass
class _FetchMatches(Fetch):
    column: str

    def wanted(self, chunk: Chunk) -> Indices:
        return column_of(chunk.table, _MATCH)[:, None]

    def offered(self, chunk: Chunk) -> pa.Table:
        origins = np.full(len(chunk), -1) if chunk.origins is None else chunk.origins
        positions = chunk.start + np.arange(len(chunk))
        return pa.table({_MATCHED: chunk.table.column(self.column), CITED_ORIGIN: origins, CITED_POSITION: positions})

    def receive(self, chunk: Chunk, values: pa.Table, found: Indices) -> Chunk:
        table, matched = chunk.table, values.take(pa.array(found[:, 0], mask=found[:, 0] < 0))
        for name in matched.schema.names:
            table = table.append_column(name, matched.column(name))
        return chunk.with_table(table)


@dataclass
class _DropMatches(RowStage):
    column: str
    keeps_rows = False
    bounded_growth = True

    def __call__(self, chunk: Chunk) -> Chunk:
        names, is_match = chunk.table.schema.names, column_of(chunk.table, _MATCH) >= 0
        ours = [ORDINAL, IS_CANDIDATE, _MATCH, _AGREEING, _MATCHED, CITED_ORIGIN, CITED_POSITION]
        kept = drop_rows(chunk.with_table(chunk.table.select([n for n in names if n not in ours])), is_match, _NAME)
        if _MATCHED not in names:
            return kept
        dropped = chunk.take(np.flatnonzero(is_match))
        return with_matches(_NAME, kept, dropped, self.column, dropped.table.column(_MATCHED), _reasons)


def _reasons(dropped: Chunk) -> pa.Array:
    percent = pa.array(np.round(100 * column_of(dropped.table, _AGREEING) / HASHES).astype(np.int64))
    return pc.binary_join_element_wise("NearDedup: about ", percent.cast(pa.string()), "% similar to", "")
