"""`Fit` on Beam. Each chunk's summaries are shared out by key among mergers, whose selections meet on one worker."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from apache_beam.pvalue import AsIter, AsList

from beam_tensor.arrow.memory import release_freed
from beam_tensor.chunks.chunk import PRIVATE, Chunk
from beam_tensor.chunks.coverage import LOST_OR_DOUBLED
from beam_tensor.engine.apply import Control, Group, Keyed, messages_in
from beam_tensor.engine.coders import NamedTable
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

_SUMMARY = f"{PRIVATE}summary"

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
    tables = scope.uncached().map(scope.impulse(), "Finish", finish, NamedTable, *side_inputs)
    scope.remove_after(tables, summaries, "RemoveSummaries")
    scope.remove_after(tables, selections, "RemoveSelections")
    return Lowered(tables)


def lower_load_all(op: LoadAll, node: Node, scope: Scope, cut: LateCut) -> Lowered:
    return Lowered(scope.uncached().map(scope.impulse(), "Load", partial(_load_all, op), NamedTable))


def _load_all(op: LoadAll, _: bytes) -> Iterator[NamedTable]:
    return map(NamedTable, op.tables())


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
    """Each of a table's mergers gets a block that names it, so that it can tell how many summaries there were.

    Summaries of one schema share their blocks, since a wide table would otherwise make thousands for each chunk.
    """
    keys, sent = list[int](), list[str]()

    def pieces() -> Iterator[tuple[pa.RecordBatch, list[str]]]:
        alike: dict[bytes, dict[str, pa.Table]] = defaultdict(dict)
        for name, summary in summaries:
            sent.append(name)
            if estimators[name].step.has_many_keys:
                alike[summary.schema.serialize().to_pybytes()][name] = summary
            else:
                keys.append(0)
                yield as_batch(summary), [name]
        for tables in alike.values():
            receivers = [estimators[name].step.mergers_of(table, mergers) for name, table in tables.items()]
            batch, spans = sort_into_groups(_stacked(list(tables.values())), np.concatenate(receivers))
            for merger in range(mergers):
                keys.append(merger)
                yield batch.slice(*spans.get(merger, (0, 0))), list(tables)

    blocks = write_blocks(pieces(), spool)
    yield from zip(keys, blocks, strict=True)
    yield Control(sent)


def _stacked(summaries: list[pa.Table]) -> pa.Table:
    """Put summaries end to end. If there are several, a last column says which of them each row is from."""
    if len(summaries) == 1:
        return summaries[0]
    numbers = np.repeat(np.arange(len(summaries), dtype=np.int32), [summary.num_rows for summary in summaries])
    return pa.concat_tables(summaries).append_column(_SUMMARY, pa.array(numbers))


def _unstacked(blocks: Iterable[bytes], room: int) -> Iterator[tuple[str, pa.RecordBatch, int]]:
    """Yield a table's name, rows of its summaries, and the number of those. Up to `room` bytes are parted at once."""
    waiting: dict[tuple[Any, ...], list[pa.RecordBatch]] = defaultdict(list)

    def parted() -> Iterator[tuple[str, pa.RecordBatch, int]]:
        while waiting:
            (_, *names), batches = waiting.popitem()
            stack = pa.Table.from_batches(batches)
            batch, spans = sort_into_groups(stack.drop_columns(_SUMMARY), stack[_SUMMARY].to_numpy().astype(np.int64))
            for number, name in enumerate(names):
                # A copy, because a slice that waits in a fold would keep the rows of all other tables in memory.
                yield name, pa.concat_batches([batch.slice(*spans.get(number, (0, 0)))]), len(batches)

    size = 0
    for batch, names in map(read_block, blocks):
        if len(names) == 1:
            yield names[0], batch, 1
            continue
        waiting[batch.schema.serialize().to_pybytes(), *names].append(batch)
        if (size := size + batch.get_total_buffer_size()) > room:
            size = 0
            yield from parted()
    yield from parted()


def _merge(estimators: _Estimators, chunk_bytes: int, spool: Spool, group: Group) -> list[bytes]:
    folds = {
        name: estimator.step.merger() or _Fold(estimator.step.merge, chunk_bytes // len(estimators))
        for name, estimator in estimators.items()
    }
    counts = Counter[str]()
    for name, batch, count in _unstacked(group[1], chunk_bytes):
        folds[name].add(batch)
        counts[name] += count
    selections = (
        (as_batch(estimators[name].step.select([folds[name].result()])), (name, count))
        for name, count in counts.items()
    )
    return write_blocks(selections, spool)


def _finish(
    estimators: _Estimators, mergers: int, chunk_bytes: int, _: bytes, blocks: Iterable[bytes], senders: list[Keyed]
) -> Iterator[NamedTable]:
    sent = [name for names in messages_in((0, (message for _, message in senders))) for name in names]
    folds, heard = _gather(estimators, chunk_bytes, blocks)
    for name, estimator in estimators.items():
        # Prism starts this step even after a merger has failed.
        if (count := sent.count(name)) and heard[name] != [count] * (mergers if estimator.step.has_many_keys else 1):
            raise TensorError(LOST_OR_DOUBLED)
        # No name holds the summary, which is as large as the table, so that it is freed before the table goes on.
        table = estimator.step.finish(folds.pop(name).result() if count else estimator.nothing)
        release_freed(table.nbytes)
        yield NamedTable((name, table))


def _gather(
    estimators: _Estimators, chunk_bytes: int, blocks: Iterable[bytes]
) -> tuple[dict[str, "_Fold"], dict[str, list[int]]]:
    """Return each table's selections, and how many summaries each of its mergers had."""
    folds = {name: _Fold(estimator.step.select, chunk_bytes) for name, estimator in estimators.items()}
    heard: dict[str, list[int]] = defaultdict(list)
    for batch, (name, count) in map(read_block, blocks):
        folds[name].add(batch)
        heard[name].append(count)
    return folds, heard


class _Fold:
    """Joins tables as they come. No more waits to be joined than `room` bytes, or the size of the result so far."""

    def __init__(self, join: Callable[[list[pa.Table]], pa.Table], room: int) -> None:
        self._join, self._tables = join, list[pa.Table]()
        self._least_room = self._room = room

    def add(self, batch: pa.RecordBatch) -> None:
        if self._room < 0:
            self._tables = [self.result()]
            self._room = max(self._least_room, self._tables[0].nbytes)
        self._tables.append(pa.Table.from_batches([batch]))
        self._room -= batch.nbytes

    def result(self) -> pa.Table:
        release_freed(size := sum(table.get_total_buffer_size() for table in self._tables))
        joined, self._tables = self._join(self._tables), []
        release_freed(size)
        return joined
