"""Choosing how hard to compress a column's pages. Every choice writes frames that any Zstandard decoder reads."""

import threading
from collections.abc import Callable, Sequence

import zstandard

from beam_tensor.storage.outputs.parquet.pages import Bodies

Compressor = Callable[[Bodies], Bodies]
# A quicker compressor is used where its result is at most this many times that of a slower one.
_RUNS_AT_MOST, _QUICK_AT_MOST = 1.1, 1.3


class _Contexts(threading.local):
    """Making one costs more than compressing a small column. A negative level leaves out entropy coding."""

    def __init__(self) -> None:
        self.quick, self.thorough = zstandard.ZstdCompressor(level=-3), zstandard.ZstdCompressor(level=1)


_contexts = _Contexts()


def quickest_compressor(sample: Sequence[Bodies], limit: float, holds_floats: bool) -> Compressor | None:
    """Return the quickest one that does about as well as the others, and brings the sample below `limit` bytes."""
    runs, quick = _size(sample, Bodies.run_length_compressed), _size(sample, _quick)
    # Entropy coding gains little on floats, so it is not tried on them.
    thorough = quick if holds_floats else _size(sample, _thorough)
    if runs < limit and runs <= _RUNS_AT_MOST * min(quick, thorough):
        return Bodies.run_length_compressed
    if quick < limit and quick <= _QUICK_AT_MOST * thorough:
        return _quick
    return _thorough if thorough < limit else None


def compress_dictionary(values: bytes) -> bytes:
    return _contexts.thorough.compress(values)


def _quick(bodies: Bodies) -> Bodies:
    return bodies.compressed(_contexts.quick)


def _thorough(bodies: Bodies) -> Bodies:
    return bodies.compressed(_contexts.thorough)


def _size(sample: Sequence[Bodies], compressor: Compressor) -> int:
    return sum(compressor(page).size for page in sample)
