"""Turning a plan into PTransforms. The passes have made every decision."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import apache_beam as beam
from apache_beam.options.pipeline_options import GoogleCloudOptions

from beam_tensor.chunks.chunk import Chunk
from beam_tensor.engine.apply import apply
from beam_tensor.engine.cache import Cache, NodeCache
from beam_tensor.engine.dead_letters import lower_dead_letters, lower_from_tables
from beam_tensor.engine.fit import lower_fit, lower_load_all
from beam_tensor.engine.late_cut import LateCut
from beam_tensor.engine.look_up import lower_lookup
from beam_tensor.engine.lowered import Lowered
from beam_tensor.engine.mapping import lower_map, lower_zip
from beam_tensor.engine.options import is_runner
from beam_tensor.engine.reading import lower_generate, lower_load, lower_read
from beam_tensor.engine.redistribute import lower_exchange, lower_scan
from beam_tensor.engine.regroup import lower_regroup
from beam_tensor.engine.scope import Scope
from beam_tensor.engine.windows import lower_each_window, lower_panes
from beam_tensor.engine.writing import lower_sink
from beam_tensor.errors import TensorError
from beam_tensor.plan.graph import Node, Operation, Plan
from beam_tensor.plan.keys import key_of
from beam_tensor.plan.operations.exchange import Exchange, Scan
from beam_tensor.plan.operations.fit import Fit, LoadAll
from beam_tensor.plan.operations.lookup import Lookup
from beam_tensor.plan.operations.map import Map, Zip
from beam_tensor.plan.operations.regroup import Materialize, NumberPanes, Spread
from beam_tensor.plan.operations.sinks import DeadLetters, FromTables, Sink
from beam_tensor.plan.operations.sources import Generate, Given, GivenTables, Load, Read
from beam_tensor.plan.operations.staged import Staged
from beam_tensor.plan.operations.windows import EachWindow

_LOWERINGS: Mapping[type[Operation], Callable[..., Lowered]] = {
    Read: lower_read,
    Generate: lower_generate,
    Load: lower_load,
    Map: lower_map,
    Zip: lower_zip,
    Scan: lower_scan,
    Exchange: lower_exchange,
    Lookup: lower_lookup,
    Fit: lower_fit,
    LoadAll: lower_load_all,
    Spread: lower_regroup,
    Materialize: lower_regroup,
    NumberPanes: lower_panes,
    EachWindow: lower_each_window,
    DeadLetters: lower_dead_letters,
    FromTables: lower_from_tables,
    Sink: lower_sink,
}


class InPipeline(NamedTuple):
    """A node's main output, and its cut. This is also the value of a `Given` source."""

    pcoll: beam.PCollection
    cut: LateCut


def to_beam(plan: Plan, pipeline: beam.Pipeline, cache: Cache | None = None) -> dict[Node, InPipeline]:
    """Add a plan whose passes have been run to a pipeline, each node as one composite transform."""
    _refuse_classic_template(plan, pipeline)
    lowered, cuts, labels = dict[Node, Lowered](), dict[Node, LateCut](), Counter[str]()
    readers_keys = _readers_keys(plan) if cache else {}
    for node in plan.nodes:
        op = node.op
        if isinstance(op, Given | GivenTables):
            lowered[node], cuts[node] = Lowered(op.value.pcoll), op.value.cut
            cuts[node].refine(op.cut)
            continue
        cuts[node] = LateCut(op.cut, cuts[node.inputs[0]] if op.keeps_edges else None)
        scope = Scope(pipeline, plan.settings, NodeCache(cache, node.key, readers_keys[node]) if cache else None)
        inputs = [lowered[input] for input in node.inputs]
        composite = _Composite(node, scope, cuts[node], inputs, len(plan.readers[node]))
        labels[label := _label_of(op)] += 1
        label += f" {labels[label]}" * (labels[label] > 1)
        main, *dead_letters = (composite.inputs or pipeline) | label >> composite
        lowered[node] = Lowered(main, tuple(dead_letters))
    return {node: InPipeline(lowered[node].main, cuts[node]) for node in plan.nodes}


class _Composite(beam.PTransform):
    def __init__(self, node: Node, scope: Scope, cut: LateCut, inputs: Sequence[Lowered], readers: int) -> None:
        super().__init__()
        self._node, self._scope, self._cut, self._inputs, self._readers = node, scope, cut, inputs, readers
        self.worker_extra = getattr(getattr(node.op, "stage", None), "worker_extra", None)

    @property
    def inputs(self) -> tuple[beam.PCollection, ...]:
        dead_letters = [tables for input in self._inputs for tables in input.dead_letters]
        reads_dead_letters = dead_letters and isinstance(self._node.op, DeadLetters)
        return tuple(dead_letters if reads_dead_letters else dict.fromkeys(input.main for input in self._inputs))

    def expand(self, _: Any) -> Any:  # Beam logs a warning for a hint of several outputs
        node, cache = self._node, self._scope.cache
        main, dead_letters = _LOWERINGS[type(node.op)](node.op, node, self._scope, self._cut, *self._inputs)
        if cache and main.element_type is Chunk and self._readers != 1:
            main = main | "Branch" >> apply(cache.cached("Branch", _unchanged, True, self._readers), Chunk)
        return main, *dead_letters


def _unchanged(chunk: Chunk) -> Iterator[Chunk]:
    yield chunk


def _label_of(op: Operation) -> str:
    name = op.stage_name if isinstance(op, Staged) else op.name
    return name if not op.label else op.label if name in op.label else f"{op.label}: {name}"


def _readers_keys(plan: Plan) -> dict[Node, str]:
    """Return for each node a hash of all that its chunks reach before they are next written to a spill file."""
    keys: dict[Node, str] = {}
    for node in reversed(plan.nodes):
        reached = (key_of(n.key, keys[n] if isinstance(n.op, Map) else None) for n in plan.readers[node])
        keys[node] = key_of(sorted(reached))
    return keys


def _refuse_classic_template(plan: Plan, pipeline: beam.Pipeline) -> None:
    """A Flex Template's launcher passes the same option, but builds the pipeline anew at each launch."""
    is_template = pipeline.options.view_as(GoogleCloudOptions).template_location
    is_classic = is_template and "FLEX_TEMPLATE_PYTHON_PY_FILE" not in os.environ
    reads_files = any(isinstance(node.op, Read) for node in plan.nodes)
    if is_classic and reads_files and is_runner(pipeline.runner, "DataflowRunner"):
        raise TensorError(
            "--template_location would freeze today's list of input files in the template, and later launches would "
            "miss new ones. Use a Flex Template, which lists them at each launch."
        )
