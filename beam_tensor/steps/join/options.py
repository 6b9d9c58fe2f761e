"""What a join is asked to do."""

from dataclasses import dataclass

import pyarrow as pa

from beam_tensor.chunks.chunk import PRIVATE
from beam_tensor.steps.group.gap import Gap

# The other table travels as these two structs, so that its columns cannot be taken for those of the rows.
OTHER_KEYS, OTHER_VALUES = f"{PRIVATE}join.keys", f"{PRIVATE}join.values"


@dataclass(frozen=True)
class JoinOptions:
    on: tuple[str, ...]
    how: str
    columns: tuple[str, ...] | None
    asof: str | None
    tolerance: Gap | None

    @property
    def keys(self) -> list[str]:
        """The columns that both sides have: those of `on`, and then that of `asof`."""
        return [*self.on, *filter(None, [self.asof])]

    @property
    def adds_columns(self) -> bool:
        return self.how in ("left", "inner")

    def added(self, other: pa.Schema) -> list[str]:
        if not self.adds_columns:
            return []
        return [name for name in other.names if name not in self.keys] if self.columns is None else list(self.columns)
