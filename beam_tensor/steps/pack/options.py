"""The arguments of `Pack`, checked."""

from collections.abc import Mapping, Sequence
from typing import Any

from beam_tensor.arguments import check_choice, check_count, check_name, check_names
from beam_tensor.arrow.blanks import values_by_column
from beam_tensor.steps.overflow import KEEPS, OVERFLOWS, refuse_unused_keep
from beam_tensor.steps.pack.segments import DEFAULT_WITHIN


class PackOptions:
    def __init__(
        self,
        columns: str | Sequence[str],
        length: int,
        value: Any = None,
        first_value: Any = None,
        overflow: str = "error",
        strategy: str = "best_fit",
        within: int = DEFAULT_WITHIN,
        keep: str = "start",
        segment_column: str | None = "segment_ids",
        position_column: str | None = "position_ids",
    ) -> None:
        self.columns = check_names("Pack: columns", columns)
        self.overflow = check_choice("Pack: overflow", overflow, OVERFLOWS)
        self.strategy = check_choice("Pack: strategy", strategy, ["best_fit", "concat"])
        if strategy == "concat" and overflow == "error":  # it cuts sequences anyway, so none is too long for it
            self.overflow = "split"
        self.length, self.within = check_count("Pack: length", length), check_count("Pack: within", within)
        self.values = values_by_column("Pack: value", value, self.columns)
        # A column that is not in here has its default, and None leaves a column's first items as they are.
        firsts = values_by_column("Pack: first_value", first_value, self.columns)
        given = first_value if isinstance(first_value, Mapping) else () if first_value is None else self.columns
        self.first_values = {name: firsts[name] for name in given}
        self.keep = check_choice("Pack: keep", keep, KEEPS)
        self.segment_column, self.position_column = (
            None if name is None else check_name(f"Pack: {argument}", name)
            for argument, name in (("segment_column", segment_column), ("position_column", position_column))
        )
        self.label = ", ".join(self.columns)
        refuse_unused_keep("Pack", self.overflow, keep)
