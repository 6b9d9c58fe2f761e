"""Between PCollections and plans. What is known of a PCollection of ours comes with it, for the next step's plan."""

import itertools
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import apache_beam as beam
import pyarrow as pa
from apache_beam.transforms.trigger import DefaultTrigger
from apache_beam.typehints.typehints import is_consistent_with

from beam_tensor.chunks.chunk import PRIVATE, Chunk
from beam_tensor.chunks.cutting import Cut
from beam_tensor.chunks.facts import Facts, Positions
from beam_tensor.chunks.tally import Fate, count_rows
from beam_tensor.engine.apply import apply, count_in_metrics
from beam_tensor.engine.attachments import send
from beam_tensor.engine.event_time import timed
from beam_tensor.engine.late_cut import LateCut
from beam_tensor.engine.options import settings_of
from beam_tensor.engine.table_view import dead_letter_tables, table_view
from beam_tensor.engine.to_beam import InPipeline
from beam_tensor.errors import TensorError
from beam_tensor.plan.builder import Builder
from beam_tensor.plan.graph import Node, Plan
from beam_tensor.plan.lineage import files_of, tables_met
from beam_tensor.plan.operations.fit import Fit
from beam_tensor.plan.operations.map import Map
from beam_tensor.plan.operations.sinks import DeadLetters, Sink
from beam_tensor.plan.operations.sources import Given, GivenTables
from beam_tensor.plan.plain_tables import as_chunk, unnumbered
from beam_tensor.plan.settings import Settings

_ATTRIBUTE = "_beam_tensor_annotation"
_TABLES = beam.typehints.Union[pa.Table, pa.RecordBatch, Chunk]

# Numbers the steps of each pipeline, for their order in a report.
_step_numbers: WeakKeyDictionary[beam.Pipeline, Iterator[int]] = WeakKeyDictionary()


class _Lineage(NamedTuple):
    files: frozenset[tuple[str, int, int]]
    tables: tuple[tuple[str, Node], ...]


@dataclass(frozen=True)
class _Annotation:
    facts: Facts
    cut: LateCut | None = None
    # For plain tables: the same rows as chunks, which carry the counts so far.
    chunks: beam.PCollection | None = None
    # None if it is that of the PCollections before this one.
    lineage: _Lineage | None = None
    # Whether these plain tables were batches, which nothing holds together any more.
    were_batches: bool = False
    # Whether the user has flattened these chunks from several data sets, so that rows share positions.
    is_flattened: bool = False


def new_builder(pipeline: beam.Pipeline) -> Builder:
    """A user's own steps cannot be hashed, so each plan inside a pipeline gets keys that no other has."""
    settings = replace(settings_of(pipeline), salt=uuid.uuid4().hex)
    order = _step_numbers.setdefault(pipeline, itertools.count(1))
    return Builder(settings, order, partial(send, pipeline), partial(_given, settings))


def facts_of(pcoll: beam.PCollection) -> Facts:
    """After a step of the user's, little is known. The job may then cost more, and gives the same rows."""
    if annotation := _annotation_of(pcoll):
        facts = annotation.facts
    elif pcoll.element_type is not Chunk:
        facts = Facts(positions=Positions.NONE)
    else:
        before = [annotation.facts for annotation in _nearest_annotations(pcoll)]
        is_pending = any(facts.positions is Positions.PENDING for facts in before)
        facts = Facts(positions=Positions.PENDING if is_pending else Positions.KNOWN)
    is_global = isinstance(pcoll.windowing.windowfn, beam.window.GlobalWindows)
    windowed = not (is_global and isinstance(pcoll.windowing.triggerfn, DefaultTrigger))
    return replace(facts, bounded=bool(pcoll.is_bounded), windowed=windowed)


def as_chunks(pcoll: beam.PCollection, label: str = "") -> beam.PCollection:
    """Return chunks or plain tables as chunks. `label` tells the inputs of one transform apart."""
    annotation, hint = _annotation_of(pcoll), pcoll.element_type
    if hint is Chunk:
        return pcoll if annotation else pcoll | f"Adopt{label}" >> apply(_adopt, Chunk)
    if annotation and annotation.chunks is not None:
        return annotation.chunks | f"Unnumber{label}" >> apply(_unnumber, Chunk)
    if hint not in (None, object) and not is_consistent_with(hint, _TABLES):
        raise _not_tables(getattr(hint, "__name__", str(hint)))
    return pcoll | f"FromTables{label}" >> apply(_from_table, Chunk)


def plain_tables(chunks: beam.PCollection, facts: Facts, were_batches: bool) -> beam.PCollection:
    """Return chunks as plain tables, and record what is known of them."""
    annotation = _Annotation(replace(facts, positions=Positions.NONE), chunks=chunks, were_batches=were_batches)
    return _annotated(table_view(chunks, "Tables"), annotation)


def unordered_chunks(chunks: beam.PCollection, schema: pa.Schema) -> beam.PCollection:
    """Record that chunks which were just made have this schema and no positions, and return them."""
    return _annotated(chunks, _Annotation(Facts(schema, positions=Positions.NONE)))


def refuse_lost_order(plan: Plan, inputs: Sequence[Any]) -> None:
    """Refuse a plan that would go wrong through what the user has done to its inputs. Its passes have not been run."""
    for node in plan.nodes:
        op, has_order = node.op, all(rows.facts.has_order for rows in node.row_inputs)
        if isinstance(op, Sink) and not has_order and any(map(_were_batches, inputs)):
            raise TensorError(
                "WriteTensors would scramble these batches, since plain tables have no order. Leave out ToTables, and "
                "change rows with MapTables(keeps_rows=True). To write the rows without batches, put Number() first."
            )
        if isinstance(op, Map) and op.stage.needs_positions and any(map(_is_flattened, inputs)):
            raise TensorError(
                f"{op.account.name} works by each row's position, and after beam.Flatten the rows of several inputs "
                "have the same positions. Join them with Concat."
            )


def _given(settings: Settings, pcoll: Any, label: str) -> Node | None:
    """Return the node that stands for a PCollection in a plan, or None for any other value."""
    if not isinstance(pcoll, beam.PCollection):
        return None
    facts, annotation, chunk_bytes = facts_of(pcoll), _annotation_of(pcoll), settings.chunk_bytes
    late = annotation.cut if annotation and annotation.cut and facts.cut else LateCut(Cut(chunk_bytes, facts.grain))
    lineage = _lineage_of(pcoll)
    names = tuple(dict.fromkeys(name for name, _ in lineage.tables if not name.startswith(PRIVATE)))
    source = Given(
        label="",
        cut=Cut(chunk_bytes, late.cut.grain, late.origin.row_bytes),
        fingerprint=f"{settings.salt}{label}",
        known=replace(facts, cut=facts.cut and late.origin, fitted=names),
        value=InPipeline(as_chunks(pcoll, label), late),
        files=lineage.files,
        tables=lineage.tables,
    )
    return Node.of(source)


def published(node: Node, placed: dict[Node, InPipeline], label: str, inputs: Sequence[Any]) -> beam.PCollection:
    """Return the PCollection of an output of a plan, as users get it: chunks, or plain tables if it has no order."""
    pcoll, cut = placed[node]
    if isinstance(node.op, DeadLetters):
        dropped = pcoll | f"Dropped{label}" >> timed(dead_letter_tables, pa.Table)
        return _annotated(dropped, _Annotation(node.facts, lineage=_Lineage(files_of(node), ())))
    tables = tuple((name, _given_tables(giver, placed)) for name, giver in tables_met([node]))
    annotation = _Annotation(node.facts, cut, lineage=_Lineage(files_of(node), tables))
    if node.facts.has_order:
        is_flattened = any(map(_is_flattened, inputs))
        return pcoll if _annotation_of(pcoll) else _annotated(pcoll, replace(annotation, is_flattened=is_flattened))
    annotation = replace(annotation, chunks=pcoll, were_batches=any(map(_were_batches, inputs)))
    return _annotated(table_view(pcoll, f"ToTables{label}"), annotation)


def _given_tables(giver: Node, placed: dict[Node, InPipeline]) -> Node:
    """A later plan takes fitted tables from this one's PCollection. It loads a saved table for itself."""
    if not isinstance(op := giver.op, Fit):
        return giver
    names = giver.facts.fitted
    return Node.of(GivenTables(label="", cut=op.cut, fingerprint=giver.key, names=names, value=placed[giver]))


def _annotation_of(pcoll: Any) -> _Annotation | None:
    return getattr(pcoll, _ATTRIBUTE, None)


def _annotated(pcoll: beam.PCollection, annotation: _Annotation) -> beam.PCollection:
    setattr(pcoll, _ATTRIBUTE, annotation)
    return pcoll


def _lineage_of(pcoll: beam.PCollection) -> _Lineage:
    """Files count wherever their rows went. Fitted tables count only if these rows came through their steps."""
    everywhere, main = (
        [annotation.lineage for annotation in _nearest_annotations(pcoll, side_inputs) if annotation.lineage]
        for side_inputs in (True, False)
    )
    files = frozenset(file for lineage in everywhere for file in lineage.files)
    return _Lineage(files, tuple(dict.fromkeys(table for lineage in main for table in lineage.tables)))


def _nearest_annotations(pcoll: beam.PCollection, side_inputs: bool = False) -> Iterator[_Annotation]:
    """Look upstream, through the user's own steps, as far as the outputs of earlier plans."""
    seen, waiting = set(), [pcoll]
    while waiting:
        if id(value := waiting.pop()) in seen:
            continue
        seen.add(id(value))
        if annotation := _annotation_of(value):
            yield annotation
        if (step := getattr(value, "producer", None)) and not (annotation and annotation.lineage):
            waiting += [*step.inputs, *(side.pvalue for side in step.side_inputs if side_inputs)]


def _were_batches(pcoll: Any) -> bool:
    return any(annotation.were_batches for annotation in _nearest_annotations(pcoll))


def _is_flattened(pcoll: Any) -> bool:
    while getattr(pcoll, "element_type", None) is Chunk and (step := pcoll.producer) and step.inputs:
        if annotation := _annotation_of(pcoll):
            return annotation.is_flattened
        if isinstance(step.transform, beam.Flatten) and len(step.inputs) > 1:
            return True
        pcoll = step.inputs[0]
    return False


def _not_tables(kind: str) -> TensorError:
    return TensorError(f"Elements must be pyarrow tables or record batches, not {kind}. Put FromRows before this step.")


def _adopt(chunk: Chunk) -> Iterator[Chunk]:
    yield chunk.with_counts(count_rows(Fate.UNACCOUNTED, 1))


def _unnumber(chunk: Chunk) -> Iterator[Chunk]:
    yield unnumbered(chunk)


def _from_table(element: Any) -> Iterator[Chunk]:
    if isinstance(element, Chunk):
        raise TensorError(
            "A step of yours passed on chunks without saying so. Add .with_output_types(beam_tensor.Chunk) to it."
        )
    if not isinstance(element, pa.Table | pa.RecordBatch):
        raise _not_tables(type(element).__name__)
    chunk = as_chunk(element)
    count_in_metrics(chunk.tally)
    yield chunk
