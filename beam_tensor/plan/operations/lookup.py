"""The operation whose rows wait in their chunks, while narrow questions about them are exchanged."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from beam_tensor.arrow.sizes import fixed_row_bytes
from beam_tensor.chunks.chunk import PRIVATE, Chunk
from beam_tensor.chunks.cutting import UNCUT, Cut
from beam_tensor.chunks.facts import Facts, Positions
from beam_tensor.plan.account import Account
from beam_tensor.plan.graph import Node
from beam_tensor.plan.operations.exchange import Exchange, once_met
from beam_tensor.plan.operations.sources import Given
from beam_tensor.plan.operations.staged import Staged
from beam_tensor.plan.routing import redistribute_here
from beam_tensor.steps.keys import column_of
from beam_tensor.steps.partitioning import receivers_by_hash
from beam_tensor.steps.step import Lookup as LookupStage
from beam_tensor.steps.step import Routed, Router, Routing, Totals

# The column that says which chunk asked a question, by 63 random bits.
CHUNK_ID = f"{PRIVATE}chunk_id"
# The ids fall unevenly, and one chunk's answers may be as large as a chunk.
_RECEIVERS_PER_CHUNK = 4


@dataclass(frozen=True, eq=False, kw_only=True)
class Lookup(Staged):
    stage: LookupStage
    question_schema: pa.Schema | None

    @property
    def keeps_edges(self) -> bool:
        return True

    @property
    def action(self) -> str:
        return "compare with all other rows"

    def facts(self, *inputs: Facts) -> Facts:
        return replace(once_met(self.need, inputs[0], self.cut), schema=self.schema, grain=self.cut.grain)

    def exchanges(self, node: Node) -> list[tuple[Exchange, Node]]:
        """Return the exchange that answers the questions, and the one that brings each chunk its answers."""
        rows, cut, schema, size = node.inputs[0].facts, Cut(self.cut.chunk_bytes), None, None
        if self.question_schema is not None:
            schema = self.question_schema.append(pa.field(CHUNK_ID, pa.int64()))
            size = rows.row_limit and rows.row_limit * fixed_row_bytes(schema)
        known = Facts(schema, None, size, rows.row_limit, Positions.PENDING, rows.measured)
        messages, exchanges = Node.of(Given(label=self.label, cut=cut, fingerprint=node.key, known=known)), []
        for name, router in {"Answer": self.stage.router, "Return": _ByChunk()}.items():
            account = Account(self.account.name)
            exchange = Exchange(label=name, cut=cut, stage=router, fingerprint=name, account=account, schema=None)
            exchanges.append((exchange, messages := Node.of(exchange, messages)))
        return exchanges


class _ByChunk(Router):
    def plan(self, totals: Totals) -> Routing:
        count = totals.cut.count_chunks(totals.rows * _RECEIVERS_PER_CHUNK, totals.size * _RECEIVERS_PER_CHUNK)
        return Routing(count, count)

    def route(self, chunk: Chunk, count: int, answer: None) -> Iterator[Routed]:
        yield Routed(chunk, receivers_by_hash(column_of(chunk.table, CHUNK_ID).view(np.uint64) << np.uint64(1), count))


def answered_here(stage: LookupStage, waiting: Chunk, questions: pa.Table) -> Chunk:
    """Return the result for a chunk that is the whole data set, or has no rows."""
    answers = redistribute_here(stage.router, [Chunk(questions)], UNCUT)
    return stage.tell(waiting, pa.concat_tables(chunk.table for chunk in answers))
