"""The operations that give small tables: by fitting them on all rows, or by loading many at once."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa

from beam_tensor.chunks.chunk import PRIVATE
from beam_tensor.chunks.facts import Facts
from beam_tensor.plan.graph import Operation
from beam_tensor.plan.operations.sources import Load, load_table
from beam_tensor.plan.settings import Settings
from beam_tensor.steps.fitting import Combiner

# A merger answers for the keys of this many chunks' bytes of input.
_CHUNKS_PER_MERGER = 2
_LEAST_MERGERS, _MERGERS_FOR_UNKNOWN_SIZE = 4, 32


class Estimator(NamedTuple):
    """One step's part of a fit."""

    step: Combiner
    name: str  # of its table
    fingerprint: str
    # The columns that it reads, or None if that is not known.
    reads: frozenset[str] | None
    # Its summary of no rows, if the schema is known.
    nothing: pa.Table | None


@dataclass(frozen=True, eq=False, kw_only=True)
class Fit(Operation):
    """Fits a table for each estimator in one pass. The inputs after the rows give the tables that are extended."""

    estimators: tuple[Estimator, ...]

    def identity(self) -> Any:
        return [estimator.fingerprint for estimator in self.estimators]

    def count_row_inputs(self, inputs: int) -> int:
        return 1

    @property
    def action(self) -> str:
        return f"fit {', '.join(estimator.name.removeprefix(PRIVATE) for estimator in self.estimators)}"

    def facts(self, *inputs: Facts) -> Facts:
        return Facts(fitted=tuple(estimator.name for estimator in self.estimators))

    def count_mergers(self, settings: Settings, rows: Facts) -> int:
        """Return among how many workers the keys of the summaries are shared."""
        if not any(estimator.step.has_many_keys for estimator in self.estimators):
            return 1
        if (size := settings.expected_bytes or rows.size) is None:
            return _MERGERS_FOR_UNKNOWN_SIZE
        wanted = math.ceil(size / (_CHUNKS_PER_MERGER * settings.chunk_bytes))
        return max(_LEAST_MERGERS, min(wanted, settings.max_fanout))


@dataclass(frozen=True, eq=False, kw_only=True)
class LoadAll(Operation):
    """Several saved tables, in one stage."""

    loads: tuple[Load, ...]

    def identity(self) -> Any:
        return [load.identity() for load in self.loads]

    @property
    def action(self) -> str:
        return f"load {len(self.loads)} fitted tables"

    def facts(self, *inputs: Facts) -> Facts:
        return Facts(fitted=tuple(load.table_name for load in self.loads))

    def tables(self) -> Iterator[tuple[str, pa.Table]]:
        for load in self.loads:
            yield load.table_name, load_table(load.path, load.restore)
