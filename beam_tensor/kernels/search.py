"""Binary search inside runs of sorted values."""

import numpy as np
from numpy.typing import NDArray

from beam_tensor.kernels.jit import kernel


@kernel
def last_at_or_before(
    values: NDArray[np.uint64], offsets: NDArray[np.int64], runs: NDArray[np.int32], wanted: NDArray[np.uint64]
) -> NDArray[np.int64]:
    """Return for each i the last index in run `runs[i]` whose value is at most `wanted[i]`, or -1.

    Run r is `values[offsets[r]:offsets[r + 1]]`, in rising order. The run -1 is empty.
    """
    found = np.full(runs.size, -1, np.int64)
    for i in range(runs.size):
        if runs[i] < 0:
            continue
        low, high = offsets[runs[i]], offsets[runs[i] + 1]
        while low < high:
            middle = (low + high) >> 1
            if values[middle] <= wanted[i]:
                low = middle + 1
            else:
                high = middle
        if low > offsets[runs[i]]:
            found[i] = low - 1
    return found
