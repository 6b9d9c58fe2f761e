"""Telling from the arguments of `Split` which kind it is, and listing its operations."""

from collections.abc import Mapping, Sequence
from typing import Any

from beam_tensor.arguments import check_name, check_names
from beam_tensor.chunks import marks
from beam_tensor.chunks.facts import Facts
from beam_tensor.errors import TensorError
from beam_tensor.steps.by_key import in_one_schema
from beam_tensor.steps.event_order import text_order_check
from beam_tensor.steps.planner import Planner, Rows
from beam_tensor.steps.seeds import Seed
from beam_tensor.steps.split.arguments import REST, check_counts, check_fractions, check_starts, in_order_of_time
from beam_tensor.steps.split.by_count import MOST_HELD_OUT, LeastHashes
from beam_tensor.steps.split.by_hash import KeepHashed
from beam_tensor.steps.split.by_last import CountFromEnd, FindLast
from beam_tensor.steps.split.by_time import SidesAt, with_sides_by_shares
from beam_tensor.steps.split.context import FindKeySides
from beam_tensor.steps.split.sides import MOST_SIDES, DropFiller, KeepSide
from beam_tensor.steps.step import Step


class SplitStep(Step):
    name = "Split"

    def __init__(
        self,
        by: str | Sequence[str] | None = None,
        fractions: Mapping[str, float] | None = None,
        seed: int = 0,
        *,
        sizes: Mapping[str, int] | None = None,
        order_by: str | Sequence[str] | None = None,
        last: Mapping[str, int] | None = None,
        at: Mapping[str, Any] | None = None,
        scored_column: str | None = None,
    ) -> None:
        if sum(argument is not None for argument in (fractions, sizes, last, at)) != 1:
            raise TensorError("Split takes exactly one of `fractions`, `sizes`, `last` and `at`.")
        self.by = () if by is None else check_names("Split: by", by)
        self.order_by = () if order_by is None else check_names("Split: order_by", order_by)
        self.scored_column = None if scored_column is None else check_name("Split: scored_column", scored_column)
        self.fractions = {} if fractions is None else check_fractions(fractions)
        self.sizes = {} if sizes is None else check_counts("sizes", sizes)
        self.last = {} if last is None else in_order_of_time(check_counts("last", last))
        self.at = {} if at is None else check_starts(at)
        if self.order_by:
            self._check_ordered(seed)
            self.fractions, self.needs_order = in_order_of_time(self.fractions), bool(self.last)
        else:
            self._check_random()
            self.seed = Seed("Split", seed)
        self.names = list(self.fractions or [REST, *self.sizes, *self.last, *self.at])
        if len(self.names) > MOST_SIDES and (self.order_by or self.sizes):
            raise TensorError(f"Split makes at most {MOST_SIDES} splits, unless by `by` and `fractions` alone.")
        self.label = ", ".join([*self.by, *(self.order_by or [f"seed={self.seed}"])])

    def _check_random(self) -> None:
        if self.last or self.at or self.scored_column:
            argument = "last" if self.last else "at" if self.at else "scored_column"
            raise TensorError(f"Split: `{argument}` needs `order_by`, the column of times.")
        if self.fractions and not self.by:
            raise TensorError(
                "Split: `fractions` needs `by`, the key whose rows stay together, or `order_by` to split by time. "
                "To hold out a number of rows, use `sizes`."
            )
        if sum(self.sizes.values()) > MOST_HELD_OUT:
            raise TensorError(f"Split: `sizes` may add up to {MOST_HELD_OUT:,} at most. Use `fractions` for more.")

    def _check_ordered(self, seed: Any) -> None:
        if self.sizes:
            raise TensorError("Split: `sizes` are drawn at random. Leave out `order_by`, or use `last` or `at`.")
        if seed != 0:
            raise TensorError("Split: nothing is drawn with `order_by`, so `seed` has no effect. Leave it out.")
        if self.last:
            if not self.by:
                raise TensorError("Split: `last` needs `by`, the key whose last events are held out.")
        elif len(self.order_by) > 1:
            raise TensorError("Split: a split by time takes one column in `order_by`.")
        elif self.by and not self.scored_column:
            raise TensorError(
                "Split: a split by time cuts all keys at the same times, so `by` has no effect without "
                "`scored_column`. Leave it out, or use `last` to hold out the last events of each key."
            )

    def operations(self, planner: Planner, rows: Rows) -> dict[str, Rows]:
        _require_no_fit_on_all(rows.facts)
        self._require_copies_together(rows.facts)
        if self.seed is not None and self.fractions:
            stages = {name: KeepHashed(self.by, self.fractions, self._seed, name) for name in self.names}
            return {name: planner.branch(name).run(rows, [stage]) for name, stage in stages.items()}
        if rows.facts.schema is None or marks.has_row_mask(rows.facts.schema):
            rows = planner.run(rows, [DropFiller()])
        rows = self._with_sides(planner, rows)
        return {
            name: planner.branch(name).run(rows, [KeepSide(side, self.scored_column)])
            for side, name in enumerate(self.names)
        }

    @property
    def _seed(self) -> int:
        assert isinstance(self.seed, Seed)
        return self.seed.value

    def _with_sides(self, planner: Planner, rows: Rows) -> Rows:
        if self.sizes:
            rows, least = rows if self.by else planner.numbered(rows), LeastHashes(self.by, self.sizes, self._seed)
            return planner.zip(rows, least, planner.fit(least, rows, None))
        if self.by:
            rows = planner.run(rows, in_one_schema(rows.facts))
        if self.last:
            find = FindLast(self.by, CountFromEnd(self.order_by, tuple(self.last.values())))
            return planner.run(rows, [*text_order_check(self.name, rows.facts, self.order_by), find])
        if self.at:
            rows = planner.run(rows, [SidesAt(self.order_by[0], list(self.at.values()))])
        else:
            rows = with_sides_by_shares(planner, rows, self.order_by[0], self.fractions)
        return planner.run(rows, [FindKeySides(self.by)]) if self.by else rows

    def _require_copies_together(self, facts: Facts) -> None:
        if facts.varies_in_copies is None:
            return
        varying = [name for name in self.order_by or self.by if name in facts.varies_in_copies]
        if varying or self.last or (self.sizes and not self.by):
            what = repr(varying[0]) if varying else "the position"
            raise TensorError(
                f"Split: Mix has repeated rows, and {what} may differ between the copies of one row, which would "
                "then be in several splits. Put Split first, and Mix the training split alone; in a job file, that is "
                "under `branches`."
            )


def _require_no_fit_on_all(facts: Facts) -> None:
    if facts.fitted_on_all_rows:
        raise TensorError(
            f"Split: {facts.fitted_on_all_rows[0]} has counted all rows, so the held-out ones would shape the training "
            'data. Put it after Split with fit_on="train", or give it fit_on="all" if that is what you mean.'
        )
