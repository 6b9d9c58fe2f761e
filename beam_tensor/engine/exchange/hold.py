"""Making chunks wait, outside memory, until something is known of them all."""

import pickle
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import apache_beam as beam

from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.coverage import LOST_OR_DOUBLED
from beam_tensor.engine.apply import Control, Group, messages_in
from beam_tensor.engine.exchange.blocks import read_chunk, write_chunk
from beam_tensor.engine.exchange.spool import Spool
from beam_tensor.engine.scope import Scope
from beam_tensor.errors import TensorError

# Turns an element into chunks, each with a small measure.
Measure = Callable[[Any], Iterable[tuple[Chunk, Any]]]
# Turns all measures, in any order, into one decision and an answer for each chunk, in that order.
Decide = Callable[[list[Any]], Any]

_ByChunk = tuple[bytes, tuple[bool, bytes]]  # a chunk's id, and its block (True) or its answer


class Held(NamedTuple):
    # An element for each chunk, for `take_back`.
    chunks: beam.PCollection
    # One control message.
    decision: beam.PCollection
    # To be removed once the chunks have been taken back.
    spool: Spool


def hold(scope: Scope, inputs: Sequence[beam.PCollection], measures: Sequence[Measure], decide: Decide) -> Held:
    spool = scope.spool()
    held = [
        scope.map_tagged(pcoll, f"Hold{index or ''}", partial(_hold, measure, spool), _ByChunk)
        for index, (pcoll, measure) in enumerate(zip(inputs, measures, strict=True))
    ]
    measured = scope.group([outputs.control for outputs in held], "Measures")
    decided = scope.map_tagged(measured, "Decide", partial(_decide, decide), _ByChunk)
    return Held(scope.group([outputs.main for outputs in (decided, *held)], "Match"), decided.control, spool)


def take_back(group: tuple[bytes, Iterable[tuple[bool, bytes]]]) -> tuple[Chunk, Any]:
    """Return a held chunk and its answer."""
    entries = sorted(group[1], key=lambda entry: entry[0])
    if [is_block for is_block, _ in entries] != [False, True]:
        raise TensorError(LOST_OR_DOUBLED)
    return read_chunk(entries[1][1]), pickle.loads(entries[0][1])


def _hold(measure: Measure, spool: Spool, element: Any) -> Iterator[Any]:
    for chunk, measured in measure(element):
        # Both outputs of a bundle are kept or discarded together, so a random id is safe under retries.
        id = uuid.uuid4().bytes
        yield id, (True, write_chunk(chunk, spool))
        yield Control((id, measured))


def _decide(decide: Decide, group: Group) -> Iterator[Any]:
    ids, measures = zip(*messages_in(group), strict=True)
    decision, answers = decide(list(measures))
    yield Control(decision)
    for id, answer in zip(ids, answers, strict=True):
        yield id, (False, pickle.dumps(answer))
