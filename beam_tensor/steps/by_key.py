"""Lookups that compare each row with the others of its key. A key travels as its hash."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from beam_tensor.arguments import require_columns
from beam_tensor.arrow.ragged import combined
from beam_tensor.chunks import marks
from beam_tensor.chunks.accounting import Mask
from beam_tensor.chunks.chunk import PRIVATE, Chunk
from beam_tensor.chunks.facts import Facts, Positions
from beam_tensor.chunks.numeric_ids import require_distinct_ids
from beam_tensor.chunks.padding import require_unpadded
from beam_tensor.steps.event_order import not_filler, require_order
from beam_tensor.steps.keys import HIGH, column_of, hash_keys
from beam_tensor.steps.partitioning import receivers_by_hash
from beam_tensor.steps.place import POSITION, Recut, with_positions
from beam_tensor.steps.step import Routed, Router, Routing, Totals

# True on the first question of each chunk, which is always answered, since every chunk must get an answer.
_IS_FIRST = f"{PRIVATE}is_first"


class ByKey(Router):
    """Brings together the questions about one key."""

    keeps_rows = needs_consecutive_positions = False

    @abstractmethod
    def answer(self, questions: pa.Table) -> tuple[pa.Table, Mask]:
        """Return an answer to each question, and which of them tell its chunk something new.

        The questions have positions. Columns that this method does not know must be among the answers.
        """

    def plan(self, totals: Totals) -> Routing:
        count = totals.cut.count_chunks(totals.rows, totals.size)
        return Routing(count, count)

    def route(self, chunk: Chunk, count: int, answer: None) -> Iterator[Routed]:
        receivers = receivers_by_hash(column_of(chunk.table, HIGH), count)
        yield Routed(with_positions(chunk, chunk.start + np.arange(len(chunk))), receivers)

    def assemble(self, chunk: Chunk, receiver: int, count: int) -> Chunk:
        answers, is_news = self.answer(chunk.table.combine_chunks())
        sent = is_news | column_of(answers, _IS_FIRST)
        return chunk.with_new_rows(answers.drop_columns([POSITION, _IS_FIRST]).filter(sent))


def in_one_schema(facts: Facts) -> list[Router]:
    """Chunks of unknown types may spell one value in several, as 1 and 1.0. Moving them gives them one schema."""
    return [Recut()] if facts.schema is None and facts.positions is not Positions.NONE else []


def require_keys(step: str, schema: pa.Schema, by: Sequence[str]) -> None:
    require_columns(step, by, schema.names)
    require_unpadded(step, schema, by)
    for name in by:
        require_distinct_ids(step, schema.field(name))


def keyed_events(step: str, table: pa.Table, by: Sequence[str], order_by: Sequence[str]) -> pa.Table:
    """Return what `sort_events` needs of each row: `order_by`, the hash of its key, and its place in the table."""
    require_keys(step, table.schema, by)
    require_order(step, table, order_by, not_filler(table))
    names = [*by, *[marks.ROW_MASK] * marks.has_row_mask(table.schema)]  # filler must not pass for a row of a key
    events = table.select(order_by)
    hashes = hash_keys([combined(table.column(name)) for name in names])
    for name, values in {**hashes, POSITION: np.arange(table.num_rows)}.items():
        events = events.append_column(name, pa.array(values))
    return events


def as_questions(table: pa.Table) -> pa.Table:
    is_first = np.zeros(table.num_rows, bool)
    is_first[:1] = True
    return table.append_column(_IS_FIRST, pa.array(is_first))
