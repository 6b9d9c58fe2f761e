"""`Fit` on Beam. Each chunk's summaries are shared out by key among mergers, whose selections meet on one worker."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import pyarrow as pa
from apache_beam.pvalue import AsIter, AsList

from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.coverage import LOST_OR_DOUBLED
from beam_tensor.engine.apply import Control, Group, Keyed, messages_in
from beam_tensor.engine.exchange.blocks import as_batch, read_block, write_blocks
from beam_tensor.engine.exchange.deliver import sort_into_groups
from beam_tensor.engine.exchange.share import funnel
from beam_tensor.engine.exchange.spool import Spool
from beam_tensor.engine.late_cut import LateCut
from beam_tensor.engine.lowered import Lowered
from beam_tensor.engine.scope import Scope
from beam_tensor.errors import TensorError
from beam_tensor.plan.graph import Node
from beam_tensor.plan.locating import locating
from beam_tensor.plan.operations.fit import Estimator, Fit, LoadAll

_Estimators = Mapping[str, Estimator]
# Sends summaries, by the names of their tables, to the mergers.
_Share = Callable[[Iterable[tuple[str, pa.Table]]], Iterator[Any]]


def lower_fit(op: Fit, node: Node, scope: Scope, cut: LateCut, rows: Lowered, *extended: Lowered) -> Lowered:
    estimators, chunk_bytes = {estimator.name: estimator for estimator in op.estimators}, op.cut.chunk_bytes
    mergers = op.count_mergers(scope.settings, node.inputs[0].facts)
    summaries, selections = scope.spool(), scope.spool()

    share = partial(_share, estimators, mergers, summaries)
    sent = [scope.map_tagged(rows.main, "Summarise", partial(_summarise, estimators, share), Keyed)]
    if extended:
        loaded = scope.flatten([tables.main for tables in extended], "Loaded")
        sent.append(scope.map_tagged(loaded, "SummariseLoaded", partial(_summarise_loaded, estimators, share), Keyed))
    groups = scope.group([outputs.main for outputs in sent], "Summaries")
    selected = scope.map(groups, "Merge", partial(_merge, estimators, chunk_bytes, selections), bytes)
    senders = funnel(scope.flatten([outputs.control for outputs in sent], "Senders"), "Funnel")
    # From an impulse, so that there are tables even if there was no chunk.
    finish, side_inputs = partial(_finish, estimators, mergers, chunk_bytes), (AsIter(selected), AsList(senders))
    tables = scope.uncached().map(scope.impulse(), "Finish", finish, tuple[str, pa.Table], *side_inputs)
    scope.remove_after(tables, summaries, "RemoveSummaries")
    scope.remove_after(tables, selections, "RemoveSelections")
    return Lowered(tables)


def lower_load_all(op: LoadAll, node: Node, scope: Scope, cut: LateCut) -> Lowered:
    return Lowered(scope.uncached().map(scope.impulse(), "Load", partial(_load_all, op), tuple[str, pa.Table]))


def _load_all(op: LoadAll, _: bytes) -> Iterator[tuple[str, pa.Table]]:
    return op.tables()


def _summarise(estimators: _Estimators, share: _Share, chunk: Chunk) -> Iterator[Any]:
    def summaries() -> Iterator[tuple[str, pa.Table]]:
        for name, estimator in estimators.items():
            with locating(chunk):
                summary = estimator.step.summarise(chunk)
            yield name, summary

    return share(summaries())


def _summarise_loaded(estimators: _Estimators, share: _Share, named: tuple[str, pa.Table]) -> Iterator[Any]:
    name, table = named
    return share([(name, estimators[name].step.summarise_loaded(table))])


def _share(
    estimators: _Estimators, mergers: int, spool: Spool, summaries: Iterable[tuple[str, pa.Table]]
) -> Iterator[Any]:
    """Each of a table's mergers gets a block, so that it can tell how many summaries there were."""
    keys, names = list[int](), list[str]()

    def pieces() -> Iterator[tuple[pa.RecordBatch, str]]:
        for name, summary in summaries:
            step = estimators[name].step
            count = mergers if step.has_many_keys else 1
            batch, spans = sort_into_groups(summary, step.mergers_of(summary, count))
            names.append(name)
            for merger in range(count):
                keys.append(merger)
                yield batch.slice(*spans.get(merger, (0, 0))), name

    blocks = write_blocks(pieces(), spool)
    yield from zip(keys, blocks, strict=True)
    yield Control(names)


def _merge(estimators: _Estimators, chunk_bytes: int, spool: Spool, group: Group) -> list[bytes]:
    folds = {
        name: estimator.step.merger() or _Fold(estimator.step.merge, chunk_bytes // len(estimators))
        for name, estimator in estimators.items()
    }
    for batch, name in map(read_block, group[1]):
        folds[name].add(batch)
    merged = ((name, fold) for name, fold in folds.items() if fold.count)
    selections = (
        (as_batch(estimators[name].step.select([fold.result()])), (name, fold.count)) for name, fold in merged
    )
    return write_blocks(selections, spool)


def _finish(
    estimators: _Estimators, mergers: int, chunk_bytes: int, _: bytes, blocks: Iterable[bytes], senders: list[Keyed]
) -> Iterator[tuple[str, pa.Table]]:
    sent = [name for names in messages_in((0, (message for _, message in senders))) for name in names]
    folds = {name: _Fold(estimator.step.select, chunk_bytes) for name, estimator in estimators.items()}
    heard: dict[str, list[int]] = defaultdict(list)
    for batch, (name, count) in map(read_block, blocks):
        folds[name].add(batch)
        heard[name].append(count)
    for name, estimator in estimators.items():
        summary = estimator.nothing
        if count := sent.count(name):
            # Prism starts this step even after a merger has failed.
            if heard[name] != [count] * (mergers if estimator.step.has_many_keys else 1):
                raise TensorError(LOST_OR_DOUBLED)
            summary = folds.pop(name).result()
        yield name, estimator.step.finish(summary)


class _Fold:
    """Joins tables as they come. No more waits to be joined than `room` bytes, or the size of the result so far."""

    def __init__(self, join: Callable[[list[pa.Table]], pa.Table], room: int) -> None:
        self.count, self._join, self._tables = 0, join, list[pa.Table]()
        self._least_room = self._room = room

    def add(self, batch: pa.RecordBatch) -> None:
        if self._room < 0:
            self._tables = [self._join(self._tables)]
            self._room = max(self._least_room, self._tables[0].nbytes)
        self._tables.append(pa.Table.from_batches([batch]))
        self._room -= batch.nbytes
        self.count += 1

    def result(self) -> pa.Table:
        tables, self._tables = self._tables, []
        return self._join(tables)
