import numpy as np
import pytest

from beam_tensor import ops
from beam_tensor.streams import Torch


@pytest.mark.parametrize(
    "x",
    [
        np.arange(60).reshape(3, 20).T,
        np.array(list("abcdefghij")),
        np.array([{"id": i} for i in range(9)]),
        np.array([(i, -i) for i in range(9)], "i4,f8"),
        np.empty((0, 3)),
    ],
    ids=["strided", "text", "objects", "records", "empty"],
)
def test_shuffle_takes_rows_in_randperm_order_and_leaves_x(x):
    before = x.tolist()
    shuffled = ops.random_shuffle(x, seed=0)
    assert (shuffled.dtype, shuffled.shape) == (x.dtype, x.shape)
    assert shuffled.tolist() == [before[i] for i in ops.randperm(len(x), seed=0)]
    assert x.tolist() == before


def test_shuffling_empty_rows_moves_a_stream_as_randperm_does():
    shuffled, permuted = Torch(1), Torch(1)
    ops.random_shuffle(np.empty((5, 0)), seed=shuffled)
    ops.randperm(5, seed=permuted)
    assert shuffled.describe() == permuted.describe() != Torch(1).describe()


def test_no_seed_gives_a_new_order_each_time():
    assert ops.randperm(50).tolist() != ops.randperm(50).tolist()


@pytest.mark.parametrize(("dtype", "n"), [("int8", 128), ("uint8", 256), ("bfloat16", 257), ("float16", 2049)])
def test_a_dtype_serves_as_long_as_it_counts_exactly(dtype, n):
    order = ops.randperm(n, seed=1, dtype=dtype)
    assert (order.dtype, order.tolist()) == (dtype, ops.randperm(n, seed=1).tolist())
    with pytest.raises(ValueError, match="wider dtype"):
        ops.randperm(n + 1, dtype=dtype)


@pytest.mark.parametrize(("n", "error"), [(-1, ValueError), (2.0, TypeError), (True, TypeError)])
def test_n_must_be_a_count(n, error):
    with pytest.raises(error, match="n must be"):
        ops.randperm(n)
