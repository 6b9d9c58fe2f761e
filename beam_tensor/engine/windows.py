"""`NumberPanes` and `EachWindow` on Beam.

The rows of a pane meet in one GroupByKey, because the stages of an exchange would not stay in step under triggers.
What comes of them has the pane's time, as after any GroupByKey.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.transforms.window import TimestampCombiner

from beam_tensor.arguments import require_columns
from beam_tensor.arrow.conform import concatenate
from beam_tensor.arrow.ragged import combined
from beam_tensor.arrow.sizes import row_bytes
from beam_tensor.chunks.chunk import PANE, Chunk, Numbering
from beam_tensor.chunks.cutting import Cut
from beam_tensor.chunks.facts import require_unbatched
from beam_tensor.chunks.tally import Count
from beam_tensor.engine.apply import count_in_metrics
from beam_tensor.engine.event_time import Timed, timed
from beam_tensor.engine.late_cut import LateCut
from beam_tensor.engine.lowered import Lowered
from beam_tensor.engine.scope import Scope
from beam_tensor.engine.triggers import check_windowing
from beam_tensor.plan.account import DeadLetter
from beam_tensor.plan.graph import Node, Plan
from beam_tensor.plan.operations.regroup import NumberPanes
from beam_tensor.plan.operations.windows import EachWindow
from beam_tensor.plan.plain_tables import unnumbered
from beam_tensor.plan.routing import as_table, from_table
from beam_tensor.plan.run_here import Result, run_here
from beam_tensor.plan.settings import Settings
from beam_tensor.steps.keys import HIGH, LOW, hash_keys
from beam_tensor.steps.number import sort_keys, sorted_order
from beam_tensor.steps.partitioning import receivers_by_hash
from beam_tensor.steps.repeats import spread_repeats

# Among how many workers the keys of one window are shared.
_SHARES = 16

_Pane = tuple[bytes, Iterable[Chunk]]


def lower_panes(op: NumberPanes, node: Node, scope: Scope, cut: LateCut, rows: Lowered) -> Lowered:
    check_windowing("Batch", rows.main)
    panes = _gathered(scope, rows.main, "Batch", (), 1)
    return Lowered(scope.map(panes, "Order", partial(_number, op.cut), Chunk))


def lower_each_window(op: EachWindow, node: Node, scope: Scope, cut: LateCut, rows: Lowered) -> Lowered:
    check_windowing(op.step, rows.main, op.needs_whole_windows)
    # Sessions merge under each key, so every key must be its own. Tables of unknown types may spell a key as 1 or 1.0.
    is_merging, is_typed = rows.main.windowing.windowfn.is_merging(), node.inputs[0].facts.schema is not None
    panes = _gathered(scope, rows.main, op.step, op.keys, None if is_merging else _SHARES if is_typed else 1)
    outputs = scope.map_tagged(panes, "Apply", partial(_run, op), Chunk)
    return Lowered(outputs.main, (outputs.dead_letters,) if op.dropped else ())


def _gathered(
    scope: Scope, chunks: beam.PCollection, step: str, keys: tuple[str, ...], shares: int | None
) -> beam.PCollection:
    """`shares` is the number of groups in a pane, or None for a group for each key."""
    takes_latest = chunks.windowing.timestamp_combiner == TimestampCombiner.OUTPUT_AT_LATEST
    dated = chunks | f"{scope.prefix}Date" >> beam.Map(_dated).with_output_types(Chunk)
    key = timed(partial(_keyed, step, keys, shares, takes_latest), tuple[bytes, Chunk])
    return scope.group(dated | f"{scope.prefix}Key" >> key, "Move")


def _dated(chunk: Chunk, time: Any = beam.DoFn.TimestampParam) -> Chunk:
    return chunk if chunk.times is not None else replace(chunk, times=np.full(len(chunk), time.micros))


def _keyed(step: str, keys: tuple[str, ...], shares: int | None, takes_latest: bool, chunk: Chunk) -> Timed:
    require_unbatched(step, chunk.batches is not None)
    require_columns(step, keys, chunk.table.schema.names)
    if not len(chunk):
        return
    if shares == 1:
        groups = np.zeros((len(chunk), 1), np.int64)
    else:
        hashes = hash_keys([combined(chunk.table.column(name)) for name in keys])
        groups = np.column_stack([receivers_by_hash(hashes[HIGH], shares)] if shares else [hashes[HIGH], hashes[LOW]])
    order = np.lexsort(groups.T)
    groups, rows = groups[order], chunk.take(order)
    firsts = np.flatnonzero((groups[1:] != groups[:-1]).any(axis=1)) + 1
    for begin, end in pairwise([0, *firsts.tolist(), len(chunk)]):
        part = replace(rows.part(begin, end), offset=chunk.offset, replaces=chunk.replaces)
        assert part.times is not None
        yield (groups[begin].tobytes(), part), int(part.times.max() if takes_latest else part.times.min())


def _whole(pane: _Pane, by_time: bool) -> Chunk | None:
    """Join a pane's rows in their order. Plain tables get that of `Number`, after that of their times if `by_time`."""
    chunks = sorted(pane[1], key=lambda chunk: (chunk.extent.start, chunk.offset))
    if not chunks:
        return None
    table = concatenate([as_table(chunk) for chunk in chunks]).combine_chunks()
    whole = from_table(table, Numbering(PANE, table.num_rows, 0, sources=chunks[0].numbering.sources))
    if not chunks[0].numbering.id:
        keys = sort_keys(whole.table, ())
        if by_time:
            keys = keys.add_column(0, "time", pa.array(np.concatenate([chunk.times for chunk in chunks])))
        whole = whole.take(sorted_order(keys))
        whole = whole if by_time else spread_repeats(whole)
    return whole.with_counts(sum((chunk.tally for chunk in chunks), Counter[Count]()))


def _number(cut: Cut, pane: _Pane) -> Iterator[Chunk]:
    if (whole := _whole(pane, by_time=False)) is not None:
        yield from cut.split(whole, row_bytes(whole.table))


def _run(op: EachWindow, pane: _Pane) -> Iterator[Chunk | DeadLetter]:
    if (whole := _whole(pane, by_time=True)) is None:
        return
    plan = Plan(tuple(filter(None, [op.kept, op.dropped])), Settings())
    results = run_here(plan, {op.source: Result(replace(whole, tally=Counter()))})
    kept = results[op.kept].chunk
    for count, number in kept.tally.items():
        count_in_metrics(Counter({count._replace(step=None): number}))
    if op.dropped:
        yield from (DeadLetter(table) for table in results[op.dropped].dead_letters if table.num_rows)
    if len(kept):
        yield from op.cut.split(unnumbered(kept), row_bytes(kept.table))
