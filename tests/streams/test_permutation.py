import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beam_tensor import ops
from beam_tensor.streams import Paddle, PaddleMinstd, PaddleOp, TensorFlow, Torch
from beam_tensor.streams.permutation import Permutation, permutation_of

SIZES = st.integers(0, 40) | st.integers(4090, 4100) | st.integers(0, 30_000)


@given(SIZES, st.integers(), st.none() | SIZES.filter(bool), st.data())
def test_slices_of_a_bijection_and_its_inverse_stay_in_their_runs(n, seed, within, data):
    order, everything = Permutation(n, seed, within), np.arange(n)
    sources, destinations = order.sources(0, n), order.destinations(0, n)
    assert np.array_equal(np.sort(sources), everything)
    assert np.array_equal(sources[destinations], everything)
    if within:
        assert np.array_equal(sources // within, everything // within)
    start = data.draw(st.integers(0, n))
    count = data.draw(st.integers(0, n - start))
    assert np.array_equal(order.sources(start, count), sources[start : start + count])
    assert np.array_equal(order.destinations(start, count), destinations[start : start + count])


@pytest.mark.parametrize("n", [2**32 - 1, 2**32 + 1, 2**53 + 1, 2**62, 2**63 - 1])
@pytest.mark.parametrize("within", [None, 3, 2**31 + 11])
def test_huge_sizes_invert(n, within):
    order = Permutation(n, 1, within)
    for start in 0, n // 2, n - 20:
        back = [order.destinations(source, 1)[0] for source in order.sources(start, 20)]
        assert back == list(range(start, start + 20))


@pytest.mark.parametrize("n", [6, 5000])
def test_one_run_is_the_global_permutation(n):
    for within in None, n, n + 1, 2**70:
        assert np.array_equal(Permutation(n, 3, within).sources(0, n), ops.randperm(n, seed=3))


@pytest.mark.parametrize(
    ("n", "within", "last"),
    [
        (10, None, [0, 9, 7]),
        (4096, None, [2442, 3260, 1985]),
        (4097, None, [3672, 1050, 3139]),
        (10000000, None, [399714, 2413151, 8228436]),
        (9223372036854775807, None, [674090525932556861, 2383699451492184288, 630238873024596451]),
        (1000, 7, [994, 999, 998]),
        (100000, 30000, [91829, 99866, 92545]),
    ],
)
def test_a_seed_never_changes_its_order(n, within, last):
    assert Permutation(n, 7, within).sources(n - 3, 3).tolist() == last


@pytest.mark.parametrize("stream", [TensorFlow(1, 2), Torch(3), Paddle(4), PaddleOp(5, "2.6")], ids=repr)
def test_a_stream_gives_slices_of_its_next_call_without_moving(stream):
    for _ in range(2):
        order = pickle.loads(pickle.dumps(permutation_of(1000, stream)))
        whole = ops.randperm(1000, seed=stream)
        assert np.array_equal(order.sources(10, 500), whole[10:510])
        assert np.array_equal(order.destinations(10, 990), whole.argsort()[10:])


def test_a_stream_permutation_is_made_once_and_cannot_be_spoilt(monkeypatch):
    first = permutation_of(50, Torch(9)).sources(0, 50)
    expected = first.tolist()
    first[:] = 0
    monkeypatch.delattr(Torch, "_shuffle")
    assert permutation_of(50, Torch(9)).sources(0, 50).tolist() == expected


@pytest.mark.parametrize("seed", [None, PaddleOp(0)])
def test_a_seed_from_the_system_is_drawn_once(seed):
    order = permutation_of(100, seed)
    assert order.sources(0, 100)[order.destinations(0, 100)].tolist() == list(range(100))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: Permutation(-1, 0), ValueError, "n must be at least 0"),
        (lambda: Permutation(2**63, 0), ValueError, "n must be at most"),
        (lambda: Permutation(5, 0, 0), ValueError, "within must be at least 1"),
        (lambda: Permutation(5, 0).sources(3, 3), ValueError, "past the end"),
        (lambda: Permutation(5, 0).destinations(-1, 1), ValueError, "start must be at least 0"),
        (lambda: permutation_of(5, Torch(1)).sources(3, 3), ValueError, "past the end"),
        (lambda: permutation_of(2**27 + 1, Torch(1)), ValueError, "at most 134,217,728 rows"),
        (lambda: permutation_of(5, Torch(1), within=2), ValueError, "drop `within`"),
        (lambda: permutation_of(5, PaddleMinstd(1)), TypeError, "only uniform values"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()
