"""The stages of `Pad`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from beam_tensor.arrow.sizes import row_bytes
from beam_tensor.chunks import marks
from beam_tensor.chunks.accounting import drop_rows
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.facts import Facts, Positions
from beam_tensor.errors import TensorError
from beam_tensor.steps.overflow import SplitLongRows, too_long
from beam_tensor.steps.pad.again import RemoveOldPadding
from beam_tensor.steps.pad.options import PadOptions
from beam_tensor.steps.pad.tensors import NEEDS_BATCHES, open_for_padding, pad, padded_row_bytes
from beam_tensor.steps.step import RowStage, Step


class PadStep(PadOptions, Step, RowStage):
    name = "Pad"
    bounded_growth = pads = True

    def stages(self, facts: Facts, chunk_bytes: int) -> Sequence[RowStage]:
        stages: list[RowStage] = []
        if facts.schema is None or any(map(marks.has_padding, facts.schema)):
            stages.append(RemoveOldPadding(self))
        if self.length is None:
            if facts.positions is not Positions.KNOWN:
                raise TensorError(NEEDS_BATCHES)
        elif self.overflow == "drop":
            stages.append(_DropLongRows(self, self.length))
        elif self.overflow == "split":
            stages.append(SplitLongRows(partial(open_for_padding, options=self), self.length[0]))
        return [*stages, self]

    def output_bytes(self, chunk: Chunk) -> np.ndarray:
        others = row_bytes(chunk.table.select([name for name in chunk.table.schema.names if name not in self.columns]))
        return padded_row_bytes(chunk.table, self, chunk.batches) + (others if len(others) else 0)

    def __call__(self, chunk: Chunk, /) -> Chunk:
        return pad(chunk, self)

    def facts_after(self, facts: Facts, before: Facts) -> Facts:
        if most := before.max_cells:
            widths = [self.length[0] if self.length else b + -b % self.multiple_of for b in before.boundaries]
            cells = max(most // boundary * width for boundary, width in zip(before.boundaries, widths, strict=True))
            if cells > most:
                mend = "Leave out `length`" if self.length else f"Make each boundary a multiple of {self.multiple_of}"
                raise TensorError(f"Pad: a batch would get {cells} cells, above Bucket's max_cells {most}. {mend}.")
        return facts


@dataclass(frozen=True)
class _DropLongRows(RowStage):
    options: PadOptions
    length: tuple[int, ...]
    keeps_rows, bounded_growth = False, True

    def __call__(self, chunk: Chunk, /) -> Chunk:
        long = too_long(open_for_padding(chunk.table, self.options)[0], self.length)
        return drop_rows(chunk, long, f"{self.options.columns[0]} is longer than {' x '.join(map(str, self.length))}")
