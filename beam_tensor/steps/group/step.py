"""Checking the arguments of `Group`, and choosing how its events travel."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

from beam_tensor.arguments import check_choice, check_count, check_names
from beam_tensor.chunks.cutting import Cut
from beam_tensor.chunks.facts import Facts
from beam_tensor.errors import TensorError
from beam_tensor.steps.group.by_hash import HOT_SHARE, ByHash, events_needed
from beam_tensor.steps.group.by_range import JoinHistories, SortEvents
from beam_tensor.steps.group.events import Events
from beam_tensor.steps.group.gap import read_gap
from beam_tensor.steps.group.options import GroupOptions
from beam_tensor.steps.step import Router, RowStage, Step
from beam_tensor.steps.text_order import has_text

# One receiver can take all of an input of this many chunks.
_FEW_CHUNKS = 2


class GroupStep(Step):
    name = "Group"
    needs_order = True

    def __init__(
        self,
        by: str | Sequence[str],
        order_by: str | Sequence[str] | None = None,
        columns: str | Sequence[str] | None = None,
        min_length: int = 1,
        max_length: int | None = None,
        keep: str = "end",
        gap: str | float | timedelta | None = None,
        null_keys: str = "error",
    ) -> None:
        check_choice("Group: keep", keep, ["start", "end"])
        check_choice("Group: null_keys", null_keys, ["error", "drop", "keep"])
        self.options = options = GroupOptions(
            check_names("Group: by", by),
            () if order_by is None else check_names("Group: order_by", order_by),
            None if columns is None else check_names("Group: columns", columns),
            check_count("Group: min_length", min_length),
            None if max_length is None else check_count("Group: max_length", max_length),
            keep,
            None if gap is None else read_gap(gap),
            null_keys,
        )
        if options.gap and not options.order_by:
            raise TensorError("Group: `gap` needs `order_by`, the column of times in which to find pauses.")
        for argument, names in {"order_by": options.order_by, "columns": options.columns or ()}.items():
            if both := [name for name in names if name in options.by]:
                raise TensorError(
                    f"Group: {both[0]!r} is a key, the same in a whole group. Take it out of `{argument}`."
                )
        self.label = ", ".join(options.by)
        self.drops_rows = options.min_length > 1 or null_keys == "drop"

    @property
    def window_keys(self) -> tuple[str, ...]:
        return self.options.by

    def for_dead_letters(self) -> Step:
        twin = copy.copy(self)
        twin.options = replace(self.options, gives_dead_letters=True)
        return twin

    def stages(self, facts: Facts, chunk_bytes: int) -> Sequence[RowStage | Router]:
        if self._fits_one_receiver(facts, Cut(chunk_bytes)):
            return [Events(self.options), ByHash(self.options, has_text(facts.schema, self.options.order_by))]
        return [Events(self.options), SortEvents(self.options), JoinHistories(self.options)]

    def _fits_one_receiver(self, facts: Facts, cut: Cut) -> bool:
        """Tell whether that is sure for every key, even for one that fills all chunks."""
        if facts.row_limit is None or facts.size is None:
            return False
        chunks, needed = cut.count_chunks(facts.row_limit, facts.size), events_needed(self.options)
        if chunks <= _FEW_CHUNKS:
            return facts.measured
        return needed is not None and chunks * needed <= HOT_SHARE * facts.row_limit / chunks
