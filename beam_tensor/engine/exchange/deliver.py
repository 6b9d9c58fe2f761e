"""Sending each row to a numbered receiver, in as many rounds as keep the fan-out bounded.

With R rounds, a receiver's number is read as R digits. Each round settles one digit, and merges the senders that agree
in all but one digit of their own number, so that every key gathers about one chunk.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa

from beam_tensor.arrow.narrowing import narrowed, widened
from beam_tensor.arrow.ragged import Indices, combined
from beam_tensor.arrow.take import scatter_rows
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.coverage import LOST_OR_DOUBLED
from beam_tensor.chunks.tally import Tally
from beam_tensor.engine.apply import Control, Group, Keyed, messages_in
from beam_tensor.engine.exchange.blocks import as_batch, read_blocks, write_blocks
from beam_tensor.engine.exchange.spool import Spool
from beam_tensor.engine.scope import Outputs, Scope
from beam_tensor.errors import TensorError
from beam_tensor.kernels.ordering import places_in_buckets

_RECEIVER = "beam_tensor.receiver"


@dataclass(frozen=True)
class Shipment:
    """One sender's rows: row i is for receiver `receivers[i]`, out of `count`."""

    table: pa.Table
    receivers: Indices
    count: int
    sender: int  # numbers the senders roughly evenly over 0..count-1
    tally: Tally
    # What receivers need to know, by number. It is sent once, not with every piece, and arrives even if no row does.
    decisions: dict[int, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Delivery:
    """One receiver's rows, in no particular order."""

    receiver: int
    table: pa.Table
    tally: Tally
    decision: Any


def deliver(
    scope: Scope,
    elements: beam.PCollection,
    send: Callable[..., Iterable[Any]],
    receive: Callable[..., list[Any]],
    rounds: int,
    side_inputs: Sequence[Any],
) -> tuple[Outputs, Outputs]:
    """Return the outputs of sending and of receiving. Both functions get the side inputs, and may give dead letters.

    `send` turns an element into shipments, and `receive` a delivery into chunks.
    """
    spools = [scope.spool() for _ in range(rounds)]
    sent = scope.map_tagged(elements, "Send", partial(_send, send, rounds, spools[0]), Keyed, *side_inputs)
    blocks = sent.main
    for done in range(1, rounds):
        relay = partial(_relay, rounds, done, spools[done])
        blocks = scope.map(scope.group(blocks, f"Round{done}"), f"Relay{done}", relay, Keyed)
        scope.remove_after(blocks, spools[done - 1], f"RemoveSpill{done}")
    received = scope.map_tagged(scope.group(blocks, "Move"), "Receive", partial(_receive, receive), Chunk, *side_inputs)
    counts = scope.group([sent.control, received.control], "Counts")
    scope.map(counts, "CheckArrivals", partial(_check_arrivals, spools[-1]), int)
    return sent, received


def _send(send: Callable[..., Iterable[Any]], rounds: int, spool: Spool, *element: Any) -> Iterator[Any]:
    for shipment in send(*element):
        if isinstance(shipment, Shipment):
            yield from _dispatch(shipment, rounds, 1, spool)
            yield Control((shipment.count, 0, len(shipment.receivers)))
        else:
            yield shipment


def _relay(rounds: int, done: int, spool: Spool, group: Group) -> Iterator[Keyed]:
    table, count, tally, decisions = _gather(group[1])
    receivers = combined(table.column(_RECEIVER)).to_numpy()
    sender = group[0] % _stride(count, rounds, done)
    shipment = Shipment(table.drop_columns(_RECEIVER), receivers, count, sender, tally, decisions)
    return _dispatch(shipment, rounds, done + 1, spool)


def _receive(receive: Callable[..., list[Any]], group: Group, *side_inputs: Any) -> list[Any]:
    """Returns rather than yields, so that the pieces are freed before the steps that follow need the memory."""
    table, _, tally, decisions = _gather(group[1])
    if group[0] not in decisions:
        raise TensorError(
            "The first rows of the data set never arrived. If a step of yours drops chunks, do that after ToTables; "
            "otherwise data was lost in transit, so run the job again."
        )
    return [
        *receive(Delivery(group[0], table, tally, decisions[group[0]]), *side_inputs),
        Control((0, 1, -table.num_rows)),
    ]


def _check_arrivals(spool: Spool, group: Group) -> list[int]:
    """Notice a receiver that got no piece at all, and rows that no receiver missed."""
    expected, arrived, rows = zip(*messages_in(group), strict=True)
    if max(expected) != sum(arrived) or sum(rows):
        raise TensorError(LOST_OR_DOUBLED)
    return spool.remove()


def _stride(count: int, rounds: int, round: int) -> int:
    """Return how many receivers are still not told apart after a round."""
    radix = math.ceil(count ** (1 / rounds))
    return int(radix ** (rounds - round))


def _dispatch(shipment: Shipment, rounds: int, round: int, spool: Spool) -> Iterator[Keyed]:
    stride = _stride(shipment.count, rounds, round)
    decisions: dict[int, dict[int, Any]] = defaultdict(dict)
    for receiver, decision in shipment.decisions.items():
        decisions[receiver // stride][receiver] = decision
    table = shipment.table if round == rounds else shipment.table.append_column(_RECEIVER, pa.array(shipment.receivers))
    batch, spans = sort_into_groups(narrowed(table), shipment.receivers // stride if stride > 1 else shipment.receivers)
    # A sender with no rows may still have counts to pass on. Receiver 0 always exists.
    groups = sorted({*spans, *decisions}) or [0]

    def pieces() -> Iterator[tuple[pa.RecordBatch, Any]]:
        for group in groups:
            tally = shipment.tally if group == groups[0] else None
            yield batch.slice(*spans.get(group, (0, 0))), (shipment.count, tally, decisions.get(group))

    return zip(
        [group * stride + shipment.sender % stride for group in groups], write_blocks(pieces(), spool), strict=True
    )


def sort_into_groups(table: pa.Table, groups: Indices) -> tuple[pa.RecordBatch, dict[int, tuple[int, int]]]:
    """Return the rows sorted by group, and each group's first row and number of rows."""
    if not len(groups):
        return as_batch(table), {}
    least = int(groups.min())
    groups = groups - least if least else groups
    counts = np.bincount(groups)
    starts = counts.cumsum() - counts
    if np.any(groups[1:] < groups[:-1]):
        table = scatter_rows(table, places_in_buckets(groups, starts))
    present = np.flatnonzero(counts)
    spans = zip(starts[present].tolist(), counts[present].tolist(), strict=True)
    return as_batch(table), dict(zip((present + least).tolist(), spans, strict=True))


def _gather(blocks: Iterable[bytes]) -> tuple[pa.Table, int, Tally, dict[int, Any]]:
    batches, count = [], 0
    decisions: dict[int, Any] = {}
    total: Tally = Counter()
    for batch, metadata in read_blocks(blocks):
        count, tally, piece_decisions = metadata
        batches.append(batch)
        total.update(tally)
        decisions.update(piece_decisions or {})
    return widened(batches), count, total, decisions
