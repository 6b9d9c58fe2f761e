"""The stage that tells each chunk something of the others, such as a running total, and moves no rows."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from beam_tensor.arrow.ragged import Indices
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.cutting import Cut
from beam_tensor.chunks.facts import Facts, Positions
from beam_tensor.steps.step import Routed, Router, Routing, Totals


class Scan(Router):
    """Summarises each chunk, combines the summaries on one worker, and applies each chunk's answer to it.

    It may drop rows if `keeps_rows` is false. A summary and an answer must be small.
    """

    measures, moves_rows = True, False

    @abstractmethod
    def summarise(self, chunk: Chunk) -> Any: ...

    @abstractmethod
    def combine(self, summaries: Sequence[Any]) -> Sequence[Any]:
        """Return an answer for each chunk, given their summaries in the order of their rows."""

    @abstractmethod
    def apply(self, chunk: Chunk, answer: Any) -> Chunk: ...

    def measure(self, chunk: Chunk, sizes: Indices, cut: Cut) -> Any:
        return self.summarise(chunk)

    def plan(self, totals: Totals) -> Routing:
        return Routing(1, answers=self.combine(totals.measures))

    def route(self, chunk: Chunk, shared: Any, answer: Any) -> Iterator[Routed]:
        result = self.apply(chunk, answer)
        yield Routed(result if self.keeps_rows else replace(result, replaces=chunk.extent), np.zeros(0, np.int64))

    def facts_after(self, facts: Facts, before: Facts) -> Facts:
        if self.keeps_rows:
            return facts
        most_rows = None if self.adds_rows else before.row_limit
        return replace(facts, rows=None, most_rows=most_rows, positions=Positions.PENDING, cut=None, grain=1)
