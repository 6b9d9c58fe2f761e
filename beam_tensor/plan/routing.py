"""What is done around each of a router's four methods, wherever an exchange runs."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from beam_tensor.arrow.conform import concatenate
from beam_tensor.arrow.ragged import combined
from beam_tensor.arrow.schemas import PortableSchema, identity, unify_unordered
from beam_tensor.arrow.sizes import check_row_bytes, row_bytes
from beam_tensor.chunks.accounting import with_recounted
from beam_tensor.chunks.chunk import ORIGIN_ROW_BITS, PRIVATE, Chunk, Numbering
from beam_tensor.chunks.coverage import Extent, check_coverage
from beam_tensor.chunks.cutting import Cut
from beam_tensor.chunks.joining import check_marks_agree, join_rows, join_schemas
from beam_tensor.chunks.tally import Count, Fate, Tally, count_rows
from beam_tensor.plan.locating import locating
from beam_tensor.steps.step import Routed, Router, Totals

_ORIGIN, _TRUNCATED, _LENGTHS = (f"{PRIVATE}chunk.{name}" for name in ("origin", "truncated", "lengths."))


class Measured(NamedTuple):
    """What is gathered of each chunk that is held."""

    input: int
    extent: Extent
    rows: int
    size: int
    schema: PortableSchema
    numbering: Numbering | None  # only from the first chunk of each input
    measure: Any


class Decision(NamedTuple):
    """What all senders and receivers share."""

    before: Numbering
    after: Numbering
    schema: PortableSchema
    receivers: int
    shared: Any


class Answer(NamedTuple):
    """What one held chunk is told."""

    start: int
    files_before: int
    is_first: bool
    answer: Any


def measure(router: Router, cut: Cut, input: int, chunk: Chunk) -> Iterator[tuple[Chunk, Measured]]:
    with locating(chunk):
        sizes = check_row_bytes(row_bytes(chunk.table))
    for part in Cut(cut.chunk_bytes).split(chunk, sizes) if router.moves_rows else [chunk]:
        part_sizes = sizes[part.offset - chunk.offset :][: len(part)]
        with locating(part):
            measured = router.measure(part, part_sizes, cut) if router.measures else None
        numbering, schema = None if part.extent.start else part.numbering, PortableSchema(part.table.schema)
        yield part, Measured(input, part.extent, len(part), int(part_sizes.sum()), schema, numbering, measured)


def decide(
    router: Router, cut: Cut, id: str, names: Sequence[str], chunks: Sequence[Measured]
) -> tuple[Decision, list[Answer]]:
    """Put the chunks of each input end to end, inputs in order. The answers are in the order of `chunks`."""
    order = sorted(range(len(chunks)), key=lambda index: chunks[index][:2])
    ordered = [chunks[index] for index in order]
    if is_ordered := any(chunk.extent.numbering for chunk in ordered):
        for input in {chunk.input for chunk in ordered}:
            check_coverage(chunk.extent for chunk in ordered if chunk.input == input)
    *starts, rows = accumulate((chunk.rows for chunk in ordered), initial=0)
    schema = _joined_schema(ordered, names, is_ordered)
    totals = Totals(rows, sum(chunk.size for chunk in ordered), schema, cut, starts, [c.measure for c in ordered])

    old = {chunk.input: chunk.numbering for chunk in ordered if chunk.numbering}
    seeds = tuple(seed for numbering in old.values() for seed in numbering.seeds)
    sources = tuple(source for numbering in old.values() for source in numbering.sources)
    decision, planned = _plan(router, totals, Numbering(id * is_ordered, rows, totals.row_bytes, seeds, sources), id)
    files = [sum(source.files for source in old[input].sources) if input in old else 0 for input in range(len(names))]
    answers = {
        index: Answer(starts[at], sum(files[: chunks[index].input]), at == 0, planned[at] if len(planned) else None)
        for at, index in enumerate(order)
    }
    return decision, [answers[index] for index in range(len(chunks))]


def decide_alone(router: Router, cut: Cut, id: str, chunk: Chunk) -> Decision:
    """Every chunk of a measured data set comes to the same decision by itself, so none has to wait."""
    numbering = chunk.numbering
    totals = Totals(numbering.rows, numbering.rows * numbering.row_bytes, chunk.table.schema, cut)
    return _plan(router, totals, numbering, id)[0]


def release(chunk: Chunk, decision: Decision, answer: Answer) -> Chunk:
    """Give a held chunk its position, and the schema of the whole."""
    if identity(chunk.table.schema) != identity(schema := decision.schema.schema):
        chunk = with_recounted(chunk, join_rows(chunk.table, schema))
    origins = chunk.origins
    if origins is not None and answer.files_before:
        origins = np.where(origins < 0, origins, origins + (answer.files_before << ORIGIN_ROW_BITS))
    return replace(chunk, offset=answer.start, numbering=decision.before, origins=origins, replaces=None)


def route(router: Router, chunk: Chunk, decision: Decision, answer: Any, is_first: bool) -> Iterator[Routed]:
    """Route a chunk, and count what is due, so that no output is finished if a chunk or a piece of one is lost."""
    extent = chunk.extent
    carried = chunk.tally + count_rows(Fate.DUE, extent.total * is_first) + Counter({Count(Fate.ARRIVED): extent.rows})
    with locating(chunk):
        for part, receivers in router.route(replace(chunk, tally=Counter(), replaces=None), decision.shared, answer):
            yield Routed(part.with_counts(carried + count_rows(Fate.DUE, len(part) * router.moves_rows)), receivers)
            carried = Counter()


def assemble(router: Router, table: pa.Table, tally: Tally, receiver: int, decision: Decision) -> Chunk:
    arrived = from_table(table, decision.before)
    with locating(arrived):
        chunk = router.assemble(arrived, receiver, decision.shared)
    replaces = None if router.gives_positions else Extent(receiver, 1, decision.receivers, decision.after.id)
    chunk = chunk.with_counts(tally + count_rows(Fate.ARRIVED, len(arrived)))
    return replace(chunk, numbering=decision.after, replaces=replaces)


def as_table(chunk: Chunk) -> pa.Table:
    """Return a chunk's rows with the bookkeeping of each as further columns."""
    table, lengths = chunk.table, {_LENGTHS + name: items for name, items in chunk.lengths.items()}
    for name, array in {_ORIGIN: chunk.origins, _TRUNCATED: chunk.truncated, **lengths}.items():
        if array is not None:
            table = table.append_column(name, pa.array(array))
    return table


def redistribute_here(
    router: Router, chunks: Sequence[Chunk], cut: Cut, watch: Callable[[Chunk], None] = lambda chunk: None
) -> list[Chunk]:
    """Do in this process what the exchange does. `watch` sees each result of `route` and `assemble`."""

    def watched(chunk: Chunk) -> Chunk:
        watch(chunk)
        return chunk

    return redistribute_inputs(router, {"the input": chunks}, cut, watched)


def redistribute_inputs(
    router: Router, inputs: Mapping[str, Sequence[Chunk]], cut: Cut, settle: Callable[[Chunk], Chunk]
) -> list[Chunk]:
    """The same for several inputs end to end. Each result of `route` and `assemble` passes through `settle`."""
    numbered = ((input, chunk) for input, chunks in enumerate(inputs.values()) for chunk in chunks)
    held, measured = zip(*(pair for each in numbered for pair in measure(router, cut, *each)), strict=True)
    decision, answers = decide(router, cut, "here", list(inputs), measured)
    sent: list[Routed] = []
    for chunk, answer in zip(held, answers, strict=True):
        routed = route(router, release(chunk, decision, answer), decision, answer.answer, answer.is_first)
        sent += (Routed(settle(part), receivers) for part, receivers in routed)
    results = [chunk for chunk, _ in sent]
    if not router.moves_rows:
        return results
    tally, results = sum((chunk.tally for chunk in results), Counter[Count]()), []
    for receiver in range(decision.receivers):
        parts = (chunk if decision.receivers == 1 else chunk.take(np.flatnonzero(to == receiver)) for chunk, to in sent)
        table = concatenate(list(map(as_table, parts)))
        results.append(settle(assemble(router, table, Counter() if receiver else tally, receiver, decision)))
    return results


def _plan(router: Router, totals: Totals, before: Numbering, id: str) -> tuple[Decision, Sequence[Any]]:
    routing = router.plan(totals)
    rows = before.rows if routing.rows is None else routing.rows
    after = replace(before, id=id, rows=rows, row_bytes=routing.row_bytes or before.row_bytes)
    return Decision(before, after, PortableSchema(totals.schema), routing.receivers, routing.shared), routing.answers


def _joined_schema(ordered: Sequence[Measured], names: Sequence[str], is_ordered: bool) -> pa.Schema:
    places: dict[bytes, tuple[str, pa.Schema]] = {}
    for chunk in ordered:
        place = names[chunk.input] if len(names) > 1 else f"the rows from position {int(chunk.extent.start)}"
        places.setdefault(identity(chunk.schema.schema), (place, chunk.schema.schema))
    if is_ordered:
        return join_schemas(places.values())
    schemas = [schema for _, schema in places.values()]
    check_marks_agree(("another" if index else "one table", schema) for index, schema in enumerate(schemas))
    return unify_unordered(schemas)


def from_table(table: pa.Table, numbering: Numbering) -> Chunk:
    """The inverse of `as_table`. A column is null in the rows of a sender that did not have it."""
    arrays = {}
    for name in table.schema.names:
        if name in (_ORIGIN, _TRUNCATED) or name.startswith(_LENGTHS):
            column = combined(table.column(name))
            if column.null_count:
                column = column.fill_null({_ORIGIN: -1, _TRUNCATED: False}.get(name, 0))
            arrays[name] = column.to_numpy(zero_copy_only=False)
    return Chunk(
        table.drop_columns(list(arrays)),
        numbering=numbering,
        origins=arrays.pop(_ORIGIN, None),
        truncated=arrays.pop(_TRUNCATED, None),
        lengths={name.removeprefix(_LENGTHS): items for name, items in arrays.items()},
    )
