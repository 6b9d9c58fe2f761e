"""The forward Fisher-Yates shuffle that TensorFlow and PyTorch share."""

import numpy as np
from numpy.typing import NDArray

from beam_tensor.kernels.jit import kernel


@kernel
def swap_forward(words: NDArray[np.uint32], order: NDArray[np.int64]) -> None:
    """Swap each item i with item `i + words[i] % (n - i)`. There are fewer words than items, and n is below 2**32."""
    for i in range(words.size):
        # The slight bias of a plain remainder is part of both frameworks' streams.
        j = np.uint64(i) + words[i] % np.uint32(order.size - i)
        order[i], order[j] = order[j], order[i]
