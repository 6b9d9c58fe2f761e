"""`tensors="torch"`: a batch of NumPy arrays as PyTorch tensors."""

from collections.abc import Collection

import numpy as np
import torch

from beam_tensor.errors import TensorError
from beam_tensor.storage.loader.arrays import REPLACE_NULLS, Batch


def as_tensors(batch: Batch, labels: Collection[str]) -> Batch:
    """Convert a batch in place, and leave out arrays of objects. What is not an array stays as it is."""
    for name, value in list(batch.items()):
        if getattr(value, "dtype", None) == np.dtype(object):
            del batch[name]
        elif isinstance(value, np.ndarray):
            widens = name in labels and value.dtype.kind in "iu"  # PyTorch's losses take only int64 classes
            batch[name] = _tensor(name, value.astype(np.int64) if widens else value)
    return batch


def _tensor(name: str, array: np.ndarray) -> torch.Tensor:
    if np.ma.isMaskedArray(array):
        raise TensorError(
            f"open_dataset: {name!r} has nulls, which a tensor cannot hold. {REPLACE_NULLS} "
            "Or leave it out of `columns`."
        )
    array = np.array(array)  # a tensor may be written to, unlike a mapped shard or a page that is kept for later
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array.view(np.int64) if array.dtype.kind in "mM" else array)
