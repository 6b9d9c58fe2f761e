"""Reading runs from an engine that cannot jump ahead."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from beam_tensor.kernels.ragged import copy_runs
from beam_tensor.streams.runs import BLOCK, Runs

# Each slice first discards every draw before it, so the work of all slices grows with the square of the tensor.
MAX_DISCARDED = 2**28


class Engine(Protocol):
    def draw(self, count: int) -> NDArray[np.uint64]: ...

    def discard(self, count: int) -> None: ...


def draws_of(engine: Engine, runs: Runs) -> Iterator[NDArray[np.uint64]]:
    """Yield the draws of `runs`, counted from the engine's position, and leave the engine at their end."""
    if not runs.starts.size:
        return
    first = int(runs.starts[0])
    engine.discard(first)
    for low in range(first, runs.end, BLOCK):
        draws = engine.draw(min(BLOCK, runs.end - low))
        starts, lengths = wanted = runs.between(low, low + draws.size)
        if wanted.size == draws.size:
            yield draws
        else:
            kept = np.empty(wanted.size, draws.dtype)
            copy_runs(draws, starts - low, lengths, kept, lengths.cumsum() - lengths)
            yield kept
