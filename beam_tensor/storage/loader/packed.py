"""The arguments that tell a `transformers` model where the sequences in packed rows start."""

from collections import UserDict
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

# Most attention finds the sequences by their "positions". FlashAttention and recurrent kernels need "boundaries" too.
Packing = Literal["boundaries", "positions"]


class PackedBatch(UserDict[str, Any]):
    """From a plain dict, `Trainer` would remove the boundaries, since a model's signature does not name them."""


def positions_of(starts: NDArray[np.bool_]) -> NDArray[np.int64]:
    """
    >>> positions_of(np.array([[True, False, False, True, False]]))
    array([[0, 1, 2, 0, 1]])
    """
    cells = np.arange(starts.shape[-1])
    return cells - np.maximum.accumulate(cells * starts, axis=-1)


def packed_arguments(starts: NDArray[np.bool_], packing: Packing) -> PackedBatch:
    """`starts` is true in the first cell of each sequence. A row's padding counts as one more sequence."""
    # transformers looks for sequences in the positions only if it has neither an attention mask nor a cache.
    arguments = PackedBatch(position_ids=positions_of(starts), use_cache=False)
    if packing == "boundaries":
        edges = np.append(np.flatnonzero(starts), starts.size).astype(np.int32)  # in the rows laid end to end
        arguments["cu_seq_lens_q"] = arguments["cu_seq_lens_k"] = edges
        arguments["max_length_q"] = arguments["max_length_k"] = int(np.diff(edges).max())
        arguments["seq_idx"] = np.cumsum(starts, dtype=np.int32).reshape(starts.shape) - 1
    return arguments
