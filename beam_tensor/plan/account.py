"""What is recorded around every stage: its step's entry in the report, its seeds and its dead letters."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import pyarrow as pa

from beam_tensor.arguments import require_new_column
from beam_tensor.chunks.chunk import EVENT_TIME, PRIVATE, Chunk, Dropped
from beam_tensor.chunks.tally import UNLISTED, Fate, StepId, Tally, attribute, count_rows
from beam_tensor.errors import TensorError
from beam_tensor.plan.locating import with_citations


class DeadLetter(NamedTuple):
    """Dropped rows, which an operation yields among its chunks."""

    table: pa.Table


def _ignore(tally: Tally) -> None:
    pass


@dataclass(frozen=True)
class Account:
    name: str  # the step to blame in an error
    step: StepId = UNLISTED
    is_first_stage: bool = False
    seeds: tuple[dict[str, Any], ...] = ()
    reason_column: str | None = None  # set if dead letters were asked for
    # Is shown each stage's new counts, for a runner's metrics.
    observe: Callable[[Tally], None] = _ignore

    @property
    def identity(self) -> Any:
        """The name is left out, so that two steps which need the same numbering share it."""
        return self.step, self.is_first_stage, self.seeds, self.reason_column

    def open(self, chunk: Chunk) -> Chunk:
        chunk = replace(chunk, tally=attribute(chunk.tally, UNLISTED))
        if not self.is_first_stage:
            return chunk
        entered = attribute(count_rows(Fate.ENTERED, len(chunk)) + count_rows(Fate.RAN, 1), self.step)
        numbering = replace(chunk.numbering, seeds=chunk.numbering.seeds + self.seeds)
        return replace(chunk.with_counts(entered), numbering=numbering)

    def close(self, chunk: Chunk) -> Chunk:
        self.observe(chunk.tally)
        return replace(chunk, tally=attribute(chunk.tally, self.step), dropped=())

    def dead_letters(self, chunk: Chunk, is_first: bool) -> Iterator[DeadLetter]:
        """The first chunk of a data set gives tables even of no rows, so that a writer learns the schema."""
        for dropped in chunk.dropped if self.reason_column else ():
            if len(dropped.rows) or is_first:
                yield DeadLetter(self._table_of(dropped))

    def dead_letter_schemas(self, places: Sequence[Chunk | None]) -> dict[int, pa.Schema | None]:
        """Return the places at which a stage may drop rows, given what it made of no rows at each, where known."""
        if self.reason_column is None:
            return {}
        return {
            place: None if probed is None else self._table_of(probed.dropped[0]).schema
            for place, probed in enumerate(places)
            if probed is None or probed.dropped
        }

    def require_positions(self, chunk: Chunk) -> None:
        if chunk.replaces:
            raise TensorError(
                f"{self.name} needs positions, which are pending since a step added or dropped rows. "
                "Join data sets with Concat, or put Number() before the Flatten."
            )

    def _table_of(self, dropped: Dropped) -> pa.Table:
        assert self.reason_column is not None
        rows = dropped.chunk.take(dropped.rows)
        table = rows.table.select([name for name in rows.table.schema.names if not name.startswith(PRIVATE)])
        mend = "Set `reason_column` to another name."
        require_new_column("with_dead_letters", self.reason_column, table.schema.names, mend)
        reasons = pa.repeat(dropped.reason, len(rows)) if isinstance(dropped.reason, str) else dropped.reason(rows)
        table = table.append_column(self.reason_column, with_citations(reasons, rows))
        return table if rows.times is None else table.append_column(EVENT_TIME, pa.array(rows.times))
