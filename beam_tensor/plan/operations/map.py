"""The operations that are functions of one chunk. They fuse with their neighbours, and move no rows."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from beam_tensor.arrow.sizes import fixed_row_bytes
from beam_tensor.chunks.chunk import PANE, PRIVATE, Chunk
from beam_tensor.chunks.cutting import Cut
from beam_tensor.chunks.facts import Facts, Positions, require_unbatched
from beam_tensor.plan.account import Account, DeadLetter
from beam_tensor.plan.copies import with_copies_tracked
from beam_tensor.plan.graph import Operation
from beam_tensor.plan.locating import locating
from beam_tensor.plan.operations.exchange import once_met
from beam_tensor.plan.operations.staged import Staged
from beam_tensor.plan.plain_tables import unnumbered
from beam_tensor.steps.step import RowStage

_ID_LENGTH = 32

Fetch = Callable[[], pa.Table]


@dataclass(frozen=True, eq=False, kw_only=True)
class Map(Staged):
    stage: RowStage
    # Values of the user's, which only the runner understands, and which the stage gets after the chunk.
    side_inputs: tuple[Any, ...] = ()

    @property
    def grain(self) -> int:
        return self.stage.grain

    @property
    def keeps_edges(self) -> bool:
        return self.stage.keeps_rows

    @property
    def action(self) -> str:
        return "apply"

    def facts(self, *inputs: Facts) -> Facts:
        stage, before = self.stage, once_met(self.need, inputs[0], self.cut)
        size = before.size
        if size is not None and before.schema is not None and self.schema is not None:
            size += (before.row_limit or 0) * _growth(before.schema, self.schema)
        after = replace(
            before,
            schema=self.schema,
            size=size,
            most_rows=None if stage.adds_rows else before.row_limit,
            measured=before.measured and stage.bounded_growth and not stage.adds_rows,
            grown=before.grown or not stage.bounded_growth,
            grain=self.cut.grain,
        )
        if not stage.keeps_rows:
            has_order = before.positions is not Positions.NONE and before.is_finite
            positions = Positions.PENDING if has_order else Positions.NONE
            after = replace(after, rows=None, positions=positions, cut=None, grain=1)
        return with_copies_tracked(stage, before, stage.facts_after(after, before))


@dataclass(frozen=True, eq=False, kw_only=True)
class Zip(Operation):
    """Applies stages in turn, each with the fitted table of its name. The inputs after the rows give those tables."""

    maps: tuple[Map, ...]
    table_names: tuple[str, ...]

    def identity(self) -> Any:
        return [map.identity() for map in self.maps], self.table_names

    def count_row_inputs(self, inputs: int) -> int:
        return 1

    @property
    def keeps_edges(self) -> bool:
        return all(map.keeps_edges for map in self.maps)

    @property
    def stages(self) -> list[tuple[RowStage, Account, str]]:
        return [(map.stage, map.account, name) for map, name in zip(self.maps, self.table_names, strict=True)]

    @property
    def action(self) -> str:
        return f"wait for the fitted {', '.join(name.removeprefix(PRIVATE) for name in self.table_names)}, and apply"

    def facts(self, *inputs: Facts) -> Facts:
        facts = once_met(self.need, inputs[0], self.cut)
        for map in self.maps:
            facts = replace(map, cut=self.cut).facts(facts)
        saved = [name for name in self.table_names if not name.startswith(PRIVATE)]
        return replace(facts, fitted=tuple(dict.fromkeys([*facts.fitted, *saved])))


def with_tables(
    stages: Sequence[tuple[RowStage, Account, str]], token: Hashable, fetches: Iterable[tuple[str, Fetch]]
) -> list[tuple[RowStage, Account, Sequence[Any]]]:
    """Give each of a `Zip`'s stages the side inputs that `UsesFitted` describes. `token` stands for all the tables."""

    def named(wanted: str) -> Iterator[Fetch]:
        yield from (fetch for name, fetch in fetches if name == wanted)

    return [(stage, account, [(token, name), named(name)]) for stage, account, name in stages]


def map_chunk(
    stages: Sequence[tuple[RowStage, Account, Sequence[Any]]], pending_id: str | None, cut: Cut, chunk: Chunk
) -> Iterator[Chunk | DeadLetter]:
    """Apply stages in turn, each under its account and with its side inputs.

    If the result's positions are pending, they are so under `pending_id`, which keeps the rows of two branches from
    passing for one data set.
    """
    (stage, account, side_inputs), *later = stages
    for result in _apply(stage, account, side_inputs, pending_id, cut, chunk):
        if later and isinstance(result, Chunk):
            yield from map_chunk(later, pending_id, cut, result)
        else:
            yield result


def _apply(
    stage: RowStage, account: Account, side_inputs: Sequence[Any], pending_id: str | None, cut: Cut, chunk: Chunk
) -> Iterator[Chunk | DeadLetter]:
    if chunk.times is not None and not stage.traces_rows:
        for rows, time in chunk.by_time():
            for result in _apply(stage, account, side_inputs, pending_id, cut, replace(rows, times=None)):
                is_timed = isinstance(result, Chunk) and time is not None
                yield replace(result, times=np.full(len(result), time)) if is_timed else result  # type: ignore[type-var]
        return
    if stage.needs_positions:
        account.require_positions(chunk)
    require_unbatched(account.name, chunk.batches is not None and not stage.keeps_rows)
    chunk = account.open(chunk)
    with locating(chunk):
        sizes = stage.output_bytes(chunk)
    for part in [chunk] if sizes is None else cut.split(chunk, sizes):
        with locating(part):
            result = stage(part, *side_inputs)
        yield from account.dead_letters(result, is_first=part.numbering.id not in ("", PANE) and not part.extent.start)
        row_bytes = result.numbering.row_bytes + _growth(part.table.schema, result.table.schema)
        result = replace(account.close(result), numbering=replace(result.numbering, row_bytes=row_bytes))
        if stage.keeps_rows:
            yield result
        elif pending_id is None:
            yield unnumbered(result)
        else:
            extent = part.extent
            yield replace(result, replaces=extent._replace(numbering=extent.numbering[:_ID_LENGTH] + pending_id))


def _growth(before: pa.Schema, after: pa.Schema) -> int:
    return 0 if before is after else max(0, fixed_row_bytes(after) - fixed_row_bytes(before))
