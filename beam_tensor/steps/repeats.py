"""Keeping equal rows apart. Plain tables are sorted by a hash of each row, after which they would fill batches."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from beam_tensor.arrow.ragged import Indices
from beam_tensor.arrow.row_hash import hash_rows
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.cutting import Cut
from beam_tensor.steps.place import Recut
from beam_tensor.steps.shuffle import ShuffleStep
from beam_tensor.steps.step import Routed, Router, Routing, Totals

_SEED = 0


class _Measure(NamedTuple):
    has_repeats: bool
    ends: list[int]  # the hashes of the first and the last row, if there are rows
    recut: Any


class SpreadRepeats(Router):
    """Gives sorted rows their positions: in that order if all differ, and otherwise in a fixed shuffle of it."""

    measures = gives_positions = True

    def measure(self, chunk: Chunk, sizes: Indices, cut: Cut) -> _Measure:
        hashes = hash_rows(chunk.table, _SEED)
        ends = hashes[[0, -1]].tolist() if len(chunk) else []
        return _Measure(_has_repeats(hashes), ends, Recut().measure(chunk, sizes, cut))

    def plan(self, totals: Totals) -> Routing:
        ends = [measure.ends for measure in totals.measures if measure.ends]
        across_chunks = any(before[-1] == after[0] for before, after in pairwise(ends))
        has_repeats = across_chunks or any(measure.has_repeats for measure in totals.measures)
        router = ShuffleStep(_SEED) if has_repeats else Recut()
        routing = router.plan(replace(totals, measures=[measure.recut for measure in totals.measures]))
        return routing._replace(shared=(router, routing.shared))

    def route(self, chunk: Chunk, shared: tuple[Router, Any], answer: Any) -> Iterator[Routed]:
        return shared[0].route(chunk, shared[1], answer)

    def assemble(self, chunk: Chunk, receiver: int, shared: tuple[Router, Any]) -> Chunk:
        return shared[0].assemble(chunk, receiver, shared[1])


def spread_repeats(whole: Chunk) -> Chunk:
    """Do the same for a chunk that holds all the rows."""
    if not _has_repeats(hash_rows(whole.table, _SEED)):
        return whole
    return whole.take(ShuffleStep(_SEED).seed.permutation(len(whole)).sources(0, len(whole)))


def _has_repeats(hashes: np.ndarray) -> bool:
    return bool((hashes[1:] == hashes[:-1]).any())
