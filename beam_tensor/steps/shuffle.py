"""The seeded shuffle, of all rows or inside runs of them."""

from collections.abc import Sequence
from typing import Any

from beam_tensor.arguments import check_count
from beam_tensor.arrow.ragged import Indices
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.cutting import cut_too_late
from beam_tensor.chunks.facts import Facts, require_unbatched
from beam_tensor.errors import TensorError
from beam_tensor.steps.place import Placing
from beam_tensor.steps.seeds import SeedOrStream
from beam_tensor.steps.step import Router, RowStage, Step
from beam_tensor.streams import Stream


class ShuffleStep(Step, Placing):
    name = "Shuffle"
    seed: SeedOrStream

    def __init__(self, seed: Any = None, within: int | None = None) -> None:
        self.seed = SeedOrStream("Shuffle", seed)
        self.within = None if within is None else check_count("Shuffle: within", within)
        if self.within and isinstance(self.seed.value, Stream):
            raise TensorError("Shuffle: a stream shuffles all rows in one call. Drop `within`, or use an integer seed.")
        self.seed.permutation(0)  # refuses a stream that makes no permutations
        self.label = f"seed={self.seed}" + (f", within={self.within}" if self.within else "")
        # Rows that stay in their runs are not mixed enough for equally many to weigh the same.
        self.measures = self.measures_positions = self.within is not None

    def records(self) -> Sequence[dict[str, Any]]:
        return [self.seed.record(**({"within": self.within} if self.within else {}))]

    def stages(self, facts: Facts, chunk_bytes: int) -> Sequence[RowStage | Router]:
        require_unbatched("Shuffle", facts.batched)
        self.seed.permutation(facts.rows or 0)  # refuses more rows than a stream can permute
        if self.within and self.within * facts.row_bytes <= chunk_bytes:
            return [_ShuffleRuns(self.seed, self.within)]
        return [self]

    def destinations(self, chunk: Chunk) -> Indices:
        return self.seed.permutation(chunk.numbering.rows, self.within).destinations(chunk.start, len(chunk))


class _ShuffleRuns(RowStage):
    """Shuffles chunks that hold only whole runs, so that no row leaves its chunk."""

    needs_positions = bounded_growth = True

    def __init__(self, seed: SeedOrStream, within: int) -> None:
        self.seed, self.grain = seed, within

    def __call__(self, chunk: Chunk, /) -> Chunk:
        require_unbatched("Shuffle", chunk.batches is not None)
        rows = self.seed.permutation(chunk.numbering.rows, self.grain).sources(chunk.start, len(chunk)) - chunk.start
        if len(rows) and not 0 <= rows.min() <= rows.max() < len(chunk):
            raise cut_too_late("Shuffle")
        return chunk.take(rows)
