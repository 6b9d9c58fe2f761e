"""A random permutation as a column."""

from collections.abc import Sequence
from typing import Any

from beam_tensor.arguments import check_name, refusing, require_new_column
from beam_tensor.arrow.elements import as_elements, check_dtype, element_field
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.facts import Facts
from beam_tensor.ops.shuffle import index_dtype
from beam_tensor.steps.seeds import SeedOrStream
from beam_tensor.steps.step import RowStage, Step


class RandPermStep(Step, RowStage):
    name = "RandPerm"
    needs_positions = bounded_growth = True
    seed: SeedOrStream

    def __init__(self, column: str, seed: Any = None, dtype: Any = "int64") -> None:
        self.column = self.label = check_name("RandPerm: column", column)
        self.dtype, self.seed = check_dtype("RandPerm", dtype), SeedOrStream("RandPerm", seed)
        self._check(0)

    def records(self) -> Sequence[dict[str, Any]]:
        return [self.seed.record(column=self.column)]

    def facts_after(self, facts: Facts, before: Facts) -> Facts:
        self._check(before.rows or 0)
        return facts

    def __call__(self, chunk: Chunk, /) -> Chunk:
        require_new_column("RandPerm", self.column, chunk.table.schema.names, "Choose another name.")
        self._check(chunk.numbering.rows)
        order = self.seed.permutation(chunk.numbering.rows).sources(chunk.start, len(chunk))
        values = as_elements(order.astype(self.dtype, copy=False))
        return chunk.with_table(chunk.table.append_column(element_field(self.column, self.dtype), values))

    def _check(self, rows: int) -> None:
        """Refuse more rows than the dtype can count or the stream can permute."""
        self.seed.permutation(rows)
        with refusing("RandPerm"):
            index_dtype(self.dtype, rows)
