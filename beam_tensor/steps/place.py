"""Routers that only give rows new positions."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from beam_tensor.arrow.ragged import Indices, combined, offsets_of
from beam_tensor.arrow.row_hash import hash_values
from beam_tensor.arrow.sizes import row_bytes
from beam_tensor.arrow.take import inverse, scatter_rows
from beam_tensor.chunks.chunk import PRIVATE, Chunk
from beam_tensor.chunks.coverage import rows_doubled, rows_missing
from beam_tensor.chunks.cutting import ROW_OVERHEAD, Cut, check_uncut
from beam_tensor.errors import TensorError
from beam_tensor.steps.partitioning import SAMPLES_PER_CHUNK, choose_splitters
from beam_tensor.steps.step import Routed, Router, Routing, Totals

POSITION = f"{PRIVATE}position"


def with_positions(chunk: Chunk, positions: Indices) -> Chunk:
    return chunk.with_table(chunk.table.append_column(POSITION, pa.array(positions)))


def without_positions(chunk: Chunk) -> tuple[Chunk, Indices]:
    return chunk.with_table(chunk.table.drop_columns(POSITION)), combined(chunk.table.column(POSITION)).to_numpy()


def _lost(position: int, row: int | None) -> TensorError:
    return rows_missing(position) if row is None else rows_doubled(position)


def place(chunk: Chunk, start: int, end: int, clash: Callable[[int, int | None], TensorError] = _lost) -> Chunk:
    """Put rows in the order of their positions, which must fill those from `start` to `end` exactly once."""
    chunk, positions = without_positions(chunk)
    places = positions - start
    filled = np.bincount(places, minlength=end - start)
    if len(doubled := np.flatnonzero(filled > 1)):
        rows = np.flatnonzero(places == doubled[0])
        last = rows[0 if chunk.origins is None else chunk.origins[rows].argmax()]
        raise clash(start + int(doubled[0]), int(last))
    if len(places) != end - start or not filled.all():
        raise clash(start + int(filled.argmin()), None)
    return replace(chunk.with_rows(scatter_rows(chunk.table, places), inverse(places)), offset=start)


class Placing(Router):
    """Moves each row to a position of its own. A receiver checks that each of its places was filled exactly once.

    Receivers get equally many rows, which suits a random order. For any other, set `measures`: they get equal bytes.
    """

    gives_positions = True

    @abstractmethod
    def destinations(self, chunk: Chunk) -> Indices: ...

    def clash(self, position: int, row: int | None) -> TensorError:
        """Return the error for a position that `row` took a second time, or that no row took."""
        return _lost(position, row)

    def measure(self, chunk: Chunk, sizes: Indices, cut: Cut) -> Any:
        """Sample rows in proportion to their size. The draw follows from the position, so chunks do not matter."""
        positions, sizes, spacing = self.destinations(chunk), sizes + ROW_OVERHEAD, cut.chunk_bytes / SAMPLES_PER_CHUNK
        sampled = hash_values(pa.array(positions), seed=0) * 2.0**-64 * spacing < sizes
        return positions[sampled], np.maximum(sizes[sampled], spacing)

    def plan(self, totals: Totals) -> Routing:
        rows, cut = totals.rows, totals.cut
        starts = np.arange(0, max(1, rows), cut.even_span(rows, totals.row_bytes))
        if self.measures and len(starts) > 1:
            positions, weights = map(np.concatenate, zip(*totals.measures, strict=True))
            chosen = positions[choose_splitters(np.argsort(positions), weights, len(starts))] // cut.grain * cut.grain
            starts = np.unique(np.append(chosen[chosen < rows], 0))
        return Routing(len(starts), np.append(starts, rows))

    def route(self, chunk: Chunk, edges: Indices, answer: None) -> Iterator[Routed]:
        positions = self.destinations(chunk)
        receivers = np.searchsorted(edges[1:-1], positions, "right") if self.measures else positions // max(1, edges[1])
        yield Routed(with_positions(chunk, positions), receivers)

    def assemble(self, chunk: Chunk, receiver: int, edges: Any) -> Chunk:
        return place(chunk, int(edges[receiver]), int(edges[receiver + 1]), self.clash)


class _Before(NamedTuple):
    """The bytes before a chunk, and before the last multiple of the grain at or before its start."""

    chunk: int
    run: int


class Recut(Placing):
    """Leaves rows in order, in chunks of equal bytes whose edges do not depend on how the rows were cut before."""

    measures = keeps_order = True

    def destinations(self, chunk: Chunk) -> Indices:
        return chunk.start + np.arange(len(chunk))

    def measure(self, chunk: Chunk, sizes: Indices, cut: Cut) -> tuple[int, np.ndarray]:
        tail = sizes[max(0, len(sizes) - cut.grain + 1) :] + ROW_OVERHEAD
        return int(sizes.sum()) + len(sizes) * ROW_OVERHEAD, tail.astype(np.uint32)

    def plan(self, totals: Totals) -> Routing:
        cut, answers, size, run = totals.cut, [], 0, 0
        check_uncut(min(cut.grain, totals.rows) * totals.row_bytes)
        ends = [*totals.starts[1:], totals.rows]
        for start, end, (chunk_size, tail) in zip(totals.starts, ends, totals.measures, strict=True):
            answers.append(_Before(size, run))
            size += chunk_size
            if (last_run := end % cut.grain) <= end - start:
                run = size - int(tail[len(tail) - last_run :].sum())
        count = cut.count_chunks(totals.rows, totals.size)
        return Routing(count, (-(-max(1, size) // count), count, cut.grain), answers)

    def route(self, chunk: Chunk, shared: Any, before: Any) -> Iterator[Routed]:
        (share, count, grain), positions = shared, self.destinations(chunk)
        firsts = positions // grain * grain - chunk.start
        offsets = before.chunk + offsets_of(row_bytes(chunk.table) + ROW_OVERHEAD)
        bytes_before = np.where(firsts < 0, before.run, offsets[np.maximum(firsts, 0)])
        yield Routed(with_positions(chunk, positions), np.minimum(bytes_before // share, count - 1))

    def assemble(self, chunk: Chunk, receiver: int, shared: Any) -> Chunk:
        positions = without_positions(chunk)[1]
        return place(chunk, *((int(positions.min()), int(positions.max()) + 1) if len(chunk) else (0, 0)))
