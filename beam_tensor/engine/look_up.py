"""`Lookup` on Beam. The rows make one trip, while their questions go out and their answers come back."""

import secrets
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from beam_tensor.arrow.sizes import fixed_row_bytes
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.coverage import LOST_OR_DOUBLED
from beam_tensor.engine.apply import Control, Group, Keyed, messages_in
from beam_tensor.engine.exchange.blocks import read_chunk, write_chunk
from beam_tensor.engine.exchange.spool import Spool
from beam_tensor.engine.late_cut import LateCut
from beam_tensor.engine.lowered import Lowered, with_metrics
from beam_tensor.engine.redistribute import lower_exchange
from beam_tensor.engine.scope import Scope
from beam_tensor.errors import TensorError
from beam_tensor.plan.account import Account
from beam_tensor.plan.graph import Node
from beam_tensor.plan.locating import locating
from beam_tensor.plan.operations.lookup import CHUNK_ID, Lookup, answered_here
from beam_tensor.steps.keys import column_of, run_offsets
from beam_tensor.steps.step import Lookup as LookupStage


def lower_lookup(op: Lookup, node: Node, scope: Scope, cut: LateCut, rows: Lowered) -> Lowered:
    spool, account = scope.spool(), with_metrics(op.account)
    asked = scope.map_tagged(rows.main, "Ask", partial(_ask, op.stage, account, spool), Chunk)
    messages = Lowered(asked.main)
    for exchange, inner in op.exchanges(node):
        messages = lower_exchange(exchange, inner, scope.inner(exchange.label), LateCut(exchange.cut), messages)
    answers = scope.map_tagged(messages.main, "Address", partial(_address, spool), Keyed)
    matched = scope.group([asked.control, answers.control], "Match")
    told = scope.map_tagged(matched, "Tell", partial(_tell, op.stage, account), Chunk)
    scope.remove_after(told.control, spool, "RemoveHeld")
    return Lowered(told.main)


def _ask(stage: LookupStage, account: Account, spool: Spool, chunk: Chunk) -> Iterator[Any]:
    with locating(chunk):
        waiting, questions = stage.ask(account.open(chunk))
    # Both outputs of a bundle are kept or discarded together, so a random id is safe under retries.
    id = secrets.randbits(63)
    # No answer will come for a chunk of no rows.
    yield Control(write_chunk(waiting if len(chunk) else answered_here(stage, waiting, questions), spool), key=id)
    questions = questions.append_column(CHUNK_ID, pa.array(np.full(questions.num_rows, id, np.int64)))
    numbering = replace(chunk.numbering, row_bytes=fixed_row_bytes(questions.schema))
    yield replace(Chunk(questions, chunk.offset, numbering), replaces=chunk.extent)


def _address(spool: Spool, answers: Chunk) -> Iterator[Control]:
    ids = column_of(answers.table, CHUNK_ID)
    order = np.argsort(ids)
    for begin, end in pairwise(run_offsets(np.diff(ids[order], prepend=-1) != 0)):
        yield Control(write_chunk(Chunk(answers.table.take(order[begin:end])), spool), key=int(ids[order[begin]]))


def _tell(stage: LookupStage, account: Account, group: Group) -> Iterator[Any]:
    waiting, *answers = sorted(map(read_chunk, messages_in(group)), key=_is_answers)
    if _is_answers(waiting) or len(answers) != min(1, len(waiting)):
        raise TensorError(LOST_OR_DOUBLED)
    yield account.close(stage.tell(waiting, answers[0].table) if answers else waiting)
    yield Control(None)


def _is_answers(chunk: Chunk) -> bool:
    return CHUNK_ID in chunk.table.schema.names
