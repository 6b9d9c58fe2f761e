"""The stages of `Pack`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from beam_tensor.arrow.limits import MAX_BATCH_BYTES, check_bytes
from beam_tensor.arrow.ragged import Indices, offsets_of
from beam_tensor.arrow.sizes import check_row_bytes, row_bytes, rows_vary
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.coverage import rows_doubled, rows_missing
from beam_tensor.chunks.cutting import Cut, cut_too_late
from beam_tensor.chunks.facts import Facts
from beam_tensor.steps.overflow import check_split_bytes, split_row_bytes
from beam_tensor.steps.pack.gather import admit, copy_shared, gather, join_parts, lengths_in, open_for_packing
from beam_tensor.steps.pack.options import PackOptions
from beam_tensor.steps.pack.segments import best_fit_segments, concat_segments
from beam_tensor.steps.pack.tensors import PackTensors
from beam_tensor.steps.place import with_positions, without_positions
from beam_tensor.steps.step import Routed, Router, Routing, RowStage, Step, Totals


class PackStep(PackOptions, Step):
    name = "Pack"
    drops_rows = needs_order = True

    def stages(self, facts: Facts, chunk_bytes: int) -> Sequence[RowStage | Router]:
        if self.strategy == "concat":
            return [_Admit(self), _EndToEnd(self), PackTensors(self)]
        if facts.size and facts.row_limit:
            _check_run_bytes(min(facts.size, self.within * facts.row_bytes))
        shares = self.overflow == "split" or self._may_have_large_others(facts.schema)
        return [BestFit(self, shares), *[_CopyShared()] * shares, PackTensors(self)]

    def _may_have_large_others(self, schema: pa.Schema | None) -> bool:
        return schema is None or rows_vary(pa.schema(field for field in schema if field.name not in self.columns))


class BestFit(RowStage):
    """Gathers each run of `within` rows by itself."""

    needs_positions, keeps_rows = True, False

    def __init__(self, options: PackOptions, shares: bool) -> None:
        self.shares = shares
        self.options, self.grain, self.adds_rows = options, options.within, options.overflow == "split"

    def __call__(self, chunk: Chunk, /) -> Chunk:
        options, end = self.options, chunk.start + len(chunk)
        if len(chunk) and (chunk.start % self.grain or (end % self.grain and end != chunk.numbering.rows)):
            raise cut_too_late("Pack")
        admitted, rows = admit(chunk, options)
        runs = (chunk.start + rows) // self.grain
        segments = best_fit_segments(lengths_in(admitted, options), runs, options.length)
        return gather(admitted, segments, options, self.shares)


class _CopyShared(RowStage):
    """A run cannot be cut, but its packed rows can, so only here are other columns copied for each segment."""

    def output_bytes(self, chunk: Chunk) -> Indices:
        return check_row_bytes(row_bytes(chunk.table), "Pack lists other columns in it, so leave the large ones out.")

    def __call__(self, chunk: Chunk, /) -> Chunk:
        return chunk.with_table(copy_shared(chunk.table))


@dataclass(frozen=True)
class _Admit(RowStage):
    options: PackOptions
    keeps_rows = False

    def output_bytes(self, chunk: Chunk) -> Indices:
        return check_split_bytes(chunk.table, open_for_packing(chunk.table, self.options), self.options.length)

    def __call__(self, chunk: Chunk, /) -> Chunk:
        return admit(chunk, self.options)[0]


@dataclass(frozen=True)
class _EndToEnd(Router):
    """Once a chunk knows how many items come before it, it knows its part of each packed row."""

    options: PackOptions
    keeps_rows = False
    adds_rows = measures = gives_positions = keeps_order = True

    def measure(self, chunk: Chunk, sizes: Indices, cut: Cut) -> tuple[int, int]:
        sizes = split_row_bytes(chunk.table, open_for_packing(chunk.table, self.options), self.options.length)
        return int(lengths_in(chunk, self.options).sum()), int(sizes.sum())

    def plan(self, totals: Totals) -> Routing:
        items, sizes = np.array(totals.measures).T
        *before, total = offsets_of(items).tolist()
        rows = -(-total // self.options.length)
        mean_bytes = sizes.sum() / max(1, rows)
        span = totals.cut.even_span(rows, mean_bytes)
        return Routing(max(1, -(-rows // span)), (total, span), before, rows, mean_bytes)

    def route(self, chunk: Chunk, shared: tuple[int, int], before: int) -> Iterator[Routed]:
        options = self.options
        parts = gather(chunk, concat_segments(lengths_in(chunk, options), before, options.length), options)
        firsts = before + offsets_of(lengths_in(parts, options))[:-1]
        yield Routed(with_positions(parts, firsts), firsts // (shared[1] * options.length))

    def assemble(self, chunk: Chunk, receiver: int, shared: tuple[int, int]) -> Chunk:
        (items, span), width, (parts, firsts) = shared, self.options.length, without_positions(chunk)
        start, order = receiver * span, np.argsort(firsts)
        parts = parts.take(order)
        found = np.append(firsts[order], min(items, (start + span) * width))
        due = start * width + offsets_of(lengths_in(parts, self.options))
        if len(wrong := np.flatnonzero(found != due)):
            at, expected = int(found[wrong[0]]), int(due[wrong[0]])
            raise rows_missing(expected // width) if at > expected else rows_doubled(at // width)
        return replace(join_parts(parts, np.bincount(found[:-1] // width - start)), offset=start)


def _check_run_bytes(size: float) -> None:
    mend = "Lower `within`, leave out large columns, or set `strategy` to concat."
    check_bytes("Pack: one run of `within` rows", size, MAX_BATCH_BYTES, mend)
