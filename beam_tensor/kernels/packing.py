"""Best-fit packing, and the labels of the segments in packed rows. Nothing is bounds-checked."""

import heapq

import numpy as np
from numpy.typing import NDArray

from beam_tensor.kernels.jit import kernel

Indices = NDArray[np.int64]
Labels = NDArray[np.int32]


@kernel
def best_fit(lengths: Indices, runs: Indices, width: int, openers: Indices) -> None:
    """Put each sequence in the fullest row of its run that has room, or else in a new row. Ties go to the oldest row.

    Sequences come run by run, longest first, with lengths from 1 to `width`. `openers[i]` is set to the index of the
    sequence that opened the row of sequence i.

    Since lengths only fall, rows come back into reach roomiest first. So those in reach form a stack with the best
    fit on top, and the rest wait in a heap: O(n log n) time, and no table as long as `width`.
    """
    in_reach = [(0, 0)]  # (room, opener); the entry only gives Numba the type
    waiting = [(0, 0)]  # the same, negated, because the heap gives its least entry
    for index in range(lengths.size):
        if index == 0 or runs[index] != runs[index - 1]:
            in_reach.clear()
            waiting.clear()
        length = lengths[index]
        while len(waiting) and -waiting[0][0] >= length:
            room, opener = heapq.heappop(waiting)
            in_reach.append((-room, -opener))
        room, opener = in_reach.pop() if len(in_reach) else (width, index)
        openers[index] = opener
        if room > length:
            heapq.heappush(waiting, (length - room, -opener))


@kernel
def label_segments(lengths: Indices, counts: Indices, segment_ids: Labels, position_ids: Labels) -> None:
    """Fill two (rows, width) arrays, where row r holds the next `counts[r]` segments and then zeros."""
    segment = 0
    for row in range(counts.size):
        cell = 0
        for number in range(1, counts[row] + 1):
            # Loops from 0 over a slice need no check for negative indices, and so vectorise.
            ids, positions = segment_ids[row, cell:], position_ids[row, cell:]
            for position in range(lengths[segment]):
                ids[position] = number
                positions[position] = position
            cell += lengths[segment]
            segment += 1
        for unused in range(cell, segment_ids.shape[1]):
            segment_ids[row, unused] = 0
            position_ids[row, unused] = 0
