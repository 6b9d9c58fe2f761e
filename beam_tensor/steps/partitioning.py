"""The two ways in which an exchange shares keys among its receivers: by hash, and by range."""

import numpy as np

from beam_tensor.arrow.ragged import Indices
from beam_tensor.chunks.cutting import ROW_OVERHEAD, Cut
from beam_tensor.kernels.hashing import Words

# Makes ranges even to within about an eighth.
SAMPLES_PER_CHUNK = 64


def receivers_by_hash(hashes: Words, count: int) -> Indices:
    """Share keys evenly among receivers, in the order of their 64-bit hashes."""
    scaled = hashes >> np.uint64(32)
    scaled *= np.uint64(count)
    scaled >>= np.uint64(32)
    return scaled.view(np.int64)


def sample_by_size(sizes: Indices, cut: Cut) -> tuple[Indices, np.ndarray]:
    """Draw some of a chunk's rows in proportion to their sizes, and return them with the bytes that each stands for.

    One row is drawn from each equal share of the bytes, at a random place in it, since a key may come round at fixed
    intervals. No result depends on the draw.
    """
    ends = np.cumsum(sizes + ROW_OVERHEAD)
    size = int(ends[-1]) if len(ends) else 0
    count = -(-SAMPLES_PER_CHUNK * size // cut.chunk_bytes)
    spacing = size / max(1, count)
    places = (np.arange(count) + np.random.default_rng(size).random(count)) * spacing
    rows, hits = np.unique(np.searchsorted(ends, places).clip(max=len(ends) - 1), return_counts=True)
    return rows, hits * spacing


def choose_splitters(order: Indices, weights: np.ndarray, ranges: int) -> Indices:
    """Return the rows of a weighted sample that cut it into ranges of equal weight. `order` sorts the sample."""
    ends = np.cumsum(weights[order])
    return order[np.searchsorted(ends, np.linspace(0, ends[-1], ranges + 1)[1:-1])] if len(order) else order
