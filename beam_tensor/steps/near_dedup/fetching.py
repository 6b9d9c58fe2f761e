"""Bringing values of candidates to the chunks that want them. Offers and requests meet by the candidate's ordinal."""

from abc import abstractmethod
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from beam_tensor.arrow.ragged import Indices
from beam_tensor.arrow.sizes import row_bytes
from beam_tensor.arrow.take import take_rows
from beam_tensor.chunks.chunk import PRIVATE, Chunk
from beam_tensor.chunks.cutting import Cut
from beam_tensor.steps.keys import column_of
from beam_tensor.steps.near_dedup.candidates import IS_CANDIDATE, ORDINAL
from beam_tensor.steps.partitioning import receivers_by_hash
from beam_tensor.steps.step import Lookup, Routed, Router, Routing, Totals

# For a request, about the size of its answer. For an offer, -1.
_ANSWER_BYTES = f"{PRIVATE}answer_bytes"
_OFFERED = f"{PRIVATE}offered."


class _MeetOffers(Router):
    keeps_rows = False
    measures = True

    def measure(self, chunk: Chunk, sizes: Indices, cut: Cut) -> int:
        return int(column_of(chunk.table, _ANSWER_BYTES).clip(0).sum())

    def plan(self, totals: Totals) -> Routing:
        count = totals.cut.count_chunks(totals.rows, totals.size + sum(totals.measures))
        return Routing(count, count)

    def route(self, chunk: Chunk, count: int, answer: None) -> Iterator[Routed]:
        scattered = column_of(chunk.table, ORDINAL).view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        yield Routed(chunk, receivers_by_hash(scattered, count))

    def assemble(self, chunk: Chunk, receiver: int, count: int) -> Chunk:
        table = chunk.table.drop_columns(_ANSWER_BYTES)
        ordinals, is_offer = column_of(table, ORDINAL), column_of(chunk.table, _ANSWER_BYTES) < 0
        offers, requests = np.flatnonzero(is_offer), np.flatnonzero(~is_offer)
        offers = offers[np.argsort(ordinals[offers])]
        names = [name for name in table.schema.names if name.startswith(_OFFERED)]
        values = take_rows(table.select(names), offers[np.searchsorted(ordinals[offers], ordinals[requests])])
        answers = take_rows(table.drop_columns(names), requests)
        for name in names:
            answers = answers.append_column(name, values.column(name))
        return chunk.with_new_rows(answers)


class Fetch(Lookup):
    """Only the rows that may be candidates send their values, and a chunk requests each row only once."""

    router = _MeetOffers()

    @abstractmethod
    def wanted(self, chunk: Chunk) -> Indices:
        """Return a matrix with the ordinals that each row wants, in which -1 is none."""

    @abstractmethod
    def offered(self, chunk: Chunk) -> pa.Table:
        """Return each row's values."""

    @abstractmethod
    def receive(self, chunk: Chunk, values: pa.Table, found: Indices) -> Chunk:
        """`found` is like `wanted`, but has indices into `values`, which are in the order of their rows."""

    def ask(self, chunk: Chunk) -> tuple[Chunk, pa.Table]:
        ordinals, wanted, values = column_of(chunk.table, ORDINAL), self.wanted(chunk), self.offered(chunk)
        rows, columns = np.nonzero(wanted >= 0)
        # A chunk must get an answer, so its first row requests itself.
        first = np.arange(min(1, len(chunk)))
        requested, at = np.unique(np.append(wanted[rows, columns], ordinals[first]), return_index=True)
        sizes = row_bytes(values)[np.append(rows, first)[at]]  # a row is about as large as one that it is like
        offering = np.union1d(np.flatnonzero(column_of(chunk.table, IS_CANDIDATE)), first)
        offers = take_rows(values, offering).rename_columns([_OFFERED + name for name in values.schema.names])
        offers = offers.append_column(ORDINAL, pa.array(ordinals[offering]))
        offers = offers.append_column(_ANSWER_BYTES, pa.array(np.full(len(offering), -1)))
        requests = pa.table({ORDINAL: requested, _ANSWER_BYTES: sizes.astype(np.int64)})
        return chunk, pa.concat_tables([offers, requests], promote_options="default")

    def tell(self, chunk: Chunk, answers: pa.Table) -> Chunk:
        answers, found = take_rows(answers, np.argsort(column_of(answers, ORDINAL))), self.wanted(chunk).copy()
        found[found >= 0] = np.searchsorted(column_of(answers, ORDINAL), found[found >= 0])
        names = [name for name in answers.schema.names if name.startswith(_OFFERED)]
        return self.receive(
            chunk, answers.select(names).rename_columns([n.removeprefix(_OFFERED) for n in names]), found
        )
