"""The node that writes a plan's outputs, with the fitted tables that belong to them."""

import os
from collections.abc import Mapping, Sequence

from beam_tensor.chunks.chunk import PRIVATE
from beam_tensor.chunks.facts import require_finite
from beam_tensor.errors import TensorError
from beam_tensor.plan.graph import Need, Node, upstream
from beam_tensor.plan.lineage import tables_of
from beam_tensor.plan.operations.sinks import DeadLetters, FromTables, Sink
from beam_tensor.plan.operations.sources import Load
from beam_tensor.plan.settings import Settings
from beam_tensor.storage.outputs.destination import Destination
from beam_tensor.storage.outputs.staging import check_storable
from beam_tensor.storage.store import is_url

_STEP = "WriteTensors"


def sink_node(destination: Destination, members: Sequence[Node], label: str, settings: Settings) -> Node:
    """`members` has the rows of each of the destination's members."""
    for output, rows in zip(destination.members, members, strict=True):
        require_finite(_STEP, rows.facts)
        if rows.facts.schema is not None:
            check_storable(output.format, rows.facts.schema, rows.facts.batched)
    givers = tables_of(_STEP, members)
    saved = {name: name for name in givers if not name.startswith(PRIVATE)}
    saved |= _loaded_from(destination, givers, saved)
    chunks = [_as_chunks(rows, settings) for rows in members]
    sink = Sink(label=label, cut=settings.cut, need=Need.POSITIONS, destination=destination, tables=saved)
    return Node.of(sink, *chunks, *dict.fromkeys(givers[name] for name in saved.values()))


def _as_chunks(rows: Node, settings: Settings) -> Node:
    is_tables = isinstance(rows.op, DeadLetters)
    return Node.of(FromTables(label=rows.op.label, cut=settings.cut), rows) if is_tables else rows


def _loaded_from(destination: Destination, givers: Mapping[str, Node], saved: Mapping[str, str]) -> dict[str, str]:
    """Return the tables that the job loads from the very output that it replaces, by the names of their files."""
    kept = {}
    for name, giver in givers.items():
        if not isinstance(load := giver.op, Load):
            continue
        folder, file = os.path.split(_resolved(load.path))
        if folder != _resolved(destination.fitted_folder):
            continue
        if (stem := file.removesuffix(".parquet")) not in saved:
            kept[stem] = name
        elif not any(isinstance(n.op, Load) and n.op.path == load.path for n in upstream([givers[stem]])):
            raise TensorError(
                f"{_STEP}: the job loads {load.path}, and would replace it with the table that it fits for {stem!r}. "
                "Copy that file elsewhere and load the copy, or write to another folder."
            )
    return kept


def _resolved(path: str) -> str:
    return path if is_url(path) else os.path.realpath(path)
