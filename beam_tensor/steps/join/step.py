"""The arguments of a join, and the choice between its two methods, which give the same rows."""

import os
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any, Literal

from beam_tensor.arguments import check_choice, check_flag, check_name, check_names
from beam_tensor.chunks.facts import Facts
from beam_tensor.errors import TensorError
from beam_tensor.steps.group.gap import Gap, read_gap
from beam_tensor.steps.join.broadcast import FindMatches, GatherOther, TakeMatches
from beam_tensor.steps.join.by_range import OTHER, ROWS, AddMatches, Box, MatchInRanges, ReturnHome
from beam_tensor.steps.join.options import JoinOptions
from beam_tensor.steps.join.sides import PackOther
from beam_tensor.steps.planner import Fitted, Planner, Rows, holds_rows
from beam_tensor.steps.step import Step

# A table of up to this many chunks' bytes is broadcast.
_BROADCAST_CHUNKS = 4


class JoinStep(Step):
    name = "Join"
    takes_splits = True

    def __init__(
        self,
        other: Any,
        on: str | Sequence[str],
        *,
        how: Literal["left", "inner", "semi", "anti"] = "left",
        columns: str | Sequence[str] | None = None,
        asof: str | None = None,
        tolerance: str | float | timedelta | None = None,
        broadcast: bool | None = None,
    ) -> None:
        if not (holds_rows(other) or (isinstance(other, str | os.PathLike | list | tuple | Mapping) and other)):
            raise TensorError(f"Join: other must be a path, an input's arguments or a PCollection, not {other!r:.80}.")
        self.options = options = JoinOptions(
            check_names("Join: on", on),
            check_choice("Join: how", how, ("left", "inner", "semi", "anti")),
            None if columns is None else check_names("Join: columns", columns),
            None if asof is None else check_name("Join: asof", asof),
            None if tolerance is None else _read_tolerance(tolerance),
        )
        self.broadcast = None if broadcast is None else check_flag("Join: broadcast", broadcast)
        if asof in options.on:
            raise TensorError(f"Join: {asof!r} is the time in `asof`, so it need not be equal. Leave it out of `on`.")
        if tolerance is not None and asof is None:
            raise TensorError("Join: `tolerance` limits the age of a match in time. Set `asof` to the column of times.")
        if columns is not None and not options.adds_columns:
            raise TensorError(f"Join: a {how} join only chooses rows, and adds no `columns`. Leave them out.")
        if both := [name for name in options.columns or () if name in options.keys]:
            raise TensorError(f"Join: the rows have the key {both[0]!r} already. Leave it out of `columns`.")
        self.drops_rows, self.label = how != "left", ", ".join(options.keys)

    def operations(self, planner: Planner, rows: Any) -> Rows | Mapping[str, Rows]:
        if not (other := planner.input("other")).facts.is_finite:
            raise TensorError("Join: `other` is unbounded or in windows. Give it a bounded input in the global window.")
        other = planner.aside("other").run(other, [PackOther(self.options)])
        splits: Mapping[str, Rows] = rows if isinstance(rows, Mapping) else {"": rows}
        gathered = None
        if any(self._broadcasts(split.facts, other.facts, planner.chunk_bytes) for split in splits.values()):
            gathered = planner.fit(GatherOther(), other, None)
        if not isinstance(rows, Mapping):
            return self._joined(planner, rows, other, gathered)
        return {name: self._joined(planner.branch(name), split, other, gathered) for name, split in splits.items()}

    def _broadcasts(self, rows: Facts, other: Facts, chunk_bytes: int) -> bool:
        if self.broadcast is not None:
            return self.broadcast
        is_small = other.size is not None and not other.grown and other.size <= _BROADCAST_CHUNKS * chunk_bytes
        return is_small or rows.batched or not rows.is_finite  # such rows cannot be moved

    def _joined(self, planner: Planner, rows: Rows, other: Rows, gathered: Fitted | None) -> Rows:
        options = self.options
        if gathered is not None:
            stages = (stage(options, other.facts.empty_chunk()) for stage in (FindMatches, TakeMatches))
            return planner.zip_all(rows, [(stage, gathered) for stage in stages])
        # The rows have a stage to themselves first, because a step's first stage counts what comes in.
        sides = {"the rows": planner.run(rows, [Box(ROWS)]), "`other`": planner.aside("box").run(other, [Box(OTHER)])}
        matched = planner.exchange(sides, MatchInRanges(options))
        return planner.run(matched, [*[ReturnHome()] * rows.facts.has_order, AddMatches(options, rows.facts)])


def _read_tolerance(tolerance: Any) -> Gap:
    try:
        return read_gap(tolerance)
    except TensorError:
        raise TensorError(
            f"Join: tolerance must be a number from 0, or a duration such as '30m' or '7d', not {tolerance!r}."
        ) from None
