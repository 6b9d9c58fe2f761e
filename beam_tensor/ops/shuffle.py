"""`randperm` and `random_shuffle`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beam_tensor.ops.dtypes import float_info, resolve_dtype
from beam_tensor.streams.arguments import integer
from beam_tensor.streams.permutation import Permutation
from beam_tensor.streams.seeds import resolve_seed
from beam_tensor.streams.stream import Stream


def randperm(n: int, *, seed: int | Stream | None = None, dtype: Any = "int64") -> NDArray[Any]:
    """Return 0..n-1 in a random order. `dtype` must hold them all exactly, and has no effect on the order.

    >>> randperm(5, seed=7)
    array([0, 2, 3, 1, 4])
    """
    n = integer("n", n, 0)
    dtype = index_dtype(dtype, n)
    order = seed.permutation(n) if isinstance(seed, Stream) else Permutation(n, resolve_seed(seed)).sources(0, n)
    return order.astype(dtype, copy=False)


def random_shuffle(x: ArrayLike, *, seed: int | Stream | None = None) -> NDArray[Any]:
    """Return a copy of `x`, of any dtype, with axis 0 in the order of `randperm(len(x), seed=seed)`.

    >>> random_shuffle(["a", "b", "c", "d", "e"], seed=7)
    array(['a', 'c', 'd', 'b', 'e'], dtype='<U1')
    """
    array = np.asarray(x)
    if array.ndim == 0:
        return random_shuffle(array[np.newaxis], seed=seed).reshape(())
    if array.size == 0 and isinstance(seed, Stream) and not seed.shuffles_empty_rows:
        return array.copy()
    return array.take(randperm(len(array), seed=seed), axis=0)


def index_dtype(dtype: Any, n: int) -> np.dtype[Any]:
    """Resolve `dtype`, and refuse it unless it holds each of 0..n-1 exactly."""
    resolved = resolve_dtype(dtype)
    if resolved.kind in "biu":
        most = 1 if resolved.kind == "b" else np.iinfo(resolved).max
    else:
        most = 2 ** (float_info(resolved).nmant + 1)
    if n - 1 > most:
        raise ValueError(f"{resolved} counts exactly only to {most}, and n={n} needs {n - 1}; use a wider dtype")
    return resolved
