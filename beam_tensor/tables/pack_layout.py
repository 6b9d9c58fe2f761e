"""Which items go in which packed row, worked out from lengths alone."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from beam_tensor.kernels.packing import best_fit
from beam_tensor.tables.chunk import Indices
from beam_tensor.tables.ragged import offsets_of

# Each run leaves about half a packed row empty, and must fit in a worker's memory. Changing this changes outputs.
DEFAULT_WITHIN = 4096


class Layout(NamedTuple):
    """Segments in their packed order. Segment i is `lengths[i]` items from `starts[i]`, of sequence `sequences[i]`.

    `starts` counts the items of all sequences end to end. Packed row r holds the next `counts[r]` segments.
    """

    sequences: Indices
    starts: Indices
    lengths: Indices
    counts: Indices


def best_fit_rows(lengths: ArrayLike, length: int, within: int = DEFAULT_WITHIN) -> int:
    """Return how many rows `Pack(length=length, overflow="truncate", within=within)` makes of these lengths.

    >>> best_fit_rows([5, 0, 3, 1, 9], 6)
    3
    """
    kept = np.minimum(np.asarray(lengths, np.int64), length)
    positions = np.flatnonzero(kept)
    return len(best_fit_layout(kept[positions], positions // within, length).counts)


def best_fit_layout(lengths: Indices, runs: Indices, width: int) -> Layout:
    """Pack each run of sequences by itself. None is empty, and one that is longer than `width` is split first.

    A packed row stands where its longest segment stood, and its segments keep their order. So shuffled input gives
    rows in random order, where the order of opening would put the longest first in every run.
    """
    sequences, starts, lengths = _cut(lengths, np.zeros_like(lengths), width)
    runs = runs[sequences]
    longest_first = np.lexsort((-lengths, runs))
    openers, places = np.empty_like(lengths), np.empty_like(lengths)
    best_fit(lengths[longest_first], runs, width, openers)
    places[longest_first] = longest_first[openers]
    order, counts = np.argsort(places, kind="stable"), np.bincount(places)
    return Layout(sequences[order], starts[order], lengths[order], counts[counts > 0])


def concat_layout(lengths: Indices, before: int, width: int) -> Layout:
    """Join sequences, none of them empty, and cut them every `width` items. `before` items have come earlier."""
    used = before % width
    sequences, starts, lengths = _cut(lengths, (used + offsets_of(lengths)[:-1]) % width, width)
    return Layout(sequences, starts, lengths, np.bincount((used + starts) // width))


def _cut(lengths: Indices, used: Indices, width: int) -> tuple[Indices, Indices, Indices]:
    """Return the sequence, start and length of each piece, when sequence i begins `used[i]` cells into a row."""
    pieces = -(-(used + lengths) // width)
    sequences = np.repeat(np.arange(len(lengths)), pieces)
    rows_before = np.arange(len(sequences)) - offsets_of(pieces)[sequences]
    offsets = offsets_of(lengths)
    starts = offsets[sequences] + np.maximum(0, rows_before * width - used[sequences])
    return sequences, starts, np.diff(starts, append=offsets[-1])
