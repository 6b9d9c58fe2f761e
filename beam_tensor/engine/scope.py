"""Adding the PTransforms of one node to a pipeline."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import apache_beam as beam
import pyarrow as pa

from beam_tensor.chunks.chunk import Chunk
from beam_tensor.engine.apply import CONTROL, DEAD_LETTERS, apply
from beam_tensor.engine.cache import NodeCache
from beam_tensor.engine.exchange.spool import Spool, new_spool
from beam_tensor.engine.side_inputs import untagged
from beam_tensor.plan.settings import Settings

Function = Callable[..., Iterable[Any]]


class Outputs(NamedTuple):
    main: beam.PCollection
    control: beam.PCollection
    dead_letters: beam.PCollection


@dataclass(frozen=True)
class Scope:
    """Labels a node's PTransforms and, if there is a cache, has their functions keep their work in it."""

    pipeline: beam.Pipeline
    settings: Settings
    cache: NodeCache | None = None
    prefix: str = ""

    def inner(self, name: str) -> "Scope":
        return replace(self, prefix=f"{self.prefix}{name}.")

    def uncached(self) -> "Scope":
        return replace(self, cache=None)

    def cached(self, name: str, function: Function, output_type: Any) -> Function:
        return self.cache.cached(self.prefix + name, function, output_type is Chunk) if self.cache else function

    def map(self, pcoll: Any, name: str, function: Function, output_type: Any, *side_inputs: Any) -> beam.PCollection:
        function, side_inputs = self.cached(name, function, output_type), untagged(side_inputs, self.prefix + name)
        return pcoll | self.prefix + name >> apply(function, output_type, *side_inputs)

    def map_tagged(self, pcoll: Any, name: str, function: Function, output_type: Any, *side_inputs: Any) -> Outputs:
        """Apply a function that also yields control messages or dead letters."""
        # With --runtime_type_check, Beam would check every output against the type of the main one.
        pardo = apply(self.cached(name, function, output_type), Any, *untagged(side_inputs, self.prefix + name))
        outputs = pcoll | self.prefix + name >> pardo.with_outputs(CONTROL, DEAD_LETTERS)
        outputs[None].element_type = beam.typehints.native_type_compatibility.convert_to_beam_type(output_type)
        outputs[CONTROL].element_type, outputs[DEAD_LETTERS].element_type = beam.typehints.Tuple[int, bytes], pa.Table
        return Outputs(outputs[None], outputs[CONTROL], outputs[DEAD_LETTERS])

    def flatten(self, pcolls: Sequence[beam.PCollection], name: str) -> beam.PCollection:
        return pcolls[0] if len(pcolls) == 1 else pcolls | self.prefix + name >> beam.Flatten()

    def group(self, keyed: beam.PCollection | Sequence[beam.PCollection], name: str) -> beam.PCollection:
        joined = keyed if isinstance(keyed, beam.PCollection) else self.flatten(keyed, f"{name}.Join")
        return joined | self.prefix + name >> beam.GroupByKey()

    def impulse(self) -> beam.PCollection:
        return self.pipeline | f"{self.prefix}Start" >> beam.Impulse()

    def spool(self) -> Spool:
        return Spool(self.cache.block_folder, is_kept=True) if self.cache else new_spool(self.pipeline)

    def remove_after(self, done: beam.PCollection, spool: Spool, name: str) -> None:
        """Remove a spool once all that read it have finished. Until then, a retried bundle may need any of it."""
        if spool.folder is not None and not spool.is_kept:
            scope = self.uncached()
            signals = scope.group(scope.map(done, f"{name}.Signal", _signal, tuple[int, int]), f"{name}.Wait")
            scope.map(signals, name, spool.remove, int)


def _signal(_: Any) -> Iterator[tuple[int, int]]:
    yield 0, 0
