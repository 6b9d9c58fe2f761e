from itertools import islice

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from beam_tensor.kernels import mersenne
from beam_tensor.kernels.minstd import minstd_draws
from beam_tensor.kernels.philox import philox_words
from beam_tensor.kernels.swaps import swap_forward
from tests.reference import models
from tests.reference.recorded import cases

WORDS = st.integers(0, 2**64 - 1)
# Some of the runs cross the carry between two words of Philox's counter.
RUNS = st.lists(st.tuples(st.integers(0, 2**62) | st.integers(2**34 - 50, 2**34), st.integers(0, 150)), max_size=5)


def columns(runs):
    return np.array(runs, np.int64).reshape(-1, 2).T.copy()


@cases("engines", lambda case: case["engine"] == "philox4x32_10")
def test_philox_gives_the_published_answers(case):
    key, counter = (int("".join(reversed(case[field])), 16) for field in ("key", "counter"))
    words = philox_words(key, *divmod(counter, 2**64), *columns([(0, 4)]))
    assert [f"{word:08x}" for word in words] == case["block"]


@given(WORDS, WORDS, st.just(0) | st.integers(0, 2**63), RUNS)
def test_philox_runs_equal_the_plain_model(key, upper, lower, runs):
    expected = []
    for start, length in runs:
        expected += islice(models.philox(key, (upper << 64) + lower + start // 4), start % 4, start % 4 + length)
    assert philox_words(key, upper, lower, *columns(runs)).tolist() == expected


@given(st.integers(1, 2**31 - 2), RUNS)
def test_minstd_jumps_to_each_run(state, runs):
    out = np.empty(sum(length for _, length in runs), np.int32)
    minstd_draws(state, *columns(runs), out)
    modulus = 2**31 - 1
    assert out.tolist() == [state * pow(48271, at + i + 1, modulus) % modulus for at, n in runs for i in range(n)]


@given(WORDS, st.lists(st.tuples(st.booleans(), st.sampled_from([0, 1, 311, 312, 313, 624, 700])), max_size=5))
def test_the_twister_draws_and_discards_across_refills(seed, steps):
    state = np.array(list(models.direct_seeding(seed)), np.uint64)
    model, drawn = models.twister64(state.tolist()), 0
    for keep, count in [*steps, (True, 3)]:
        expected = list(islice(model, count))
        if keep:
            mersenne.draw(state, drawn, out := np.empty(count, np.uint64))
            assert out.tolist() == expected
        else:
            mersenne.discard(state, drawn, count)
        drawn += count


@given(WORDS, st.integers(0, 700), st.booleans())
def test_the_paired_shuffle_equals_the_plain_model(seed, n, divide):
    state, order = np.array(list(models.direct_seeding(seed)), np.uint64), np.arange(n)
    expected = models.paired_shuffle(models.twister64(state.tolist()), n, divide)
    assert mersenne.shuffle_in_pairs(state, 0, divide, order) == n // 2
    assert order.tolist() == expected


@given(st.lists(st.integers(0, 2**32 - 1)))
def test_the_forward_shuffle_equals_the_plain_model(words):
    order = np.arange(len(words) + 1)
    swap_forward(np.array(words, np.uint32), order)
    assert order.tolist() == models.forward_shuffle(iter(words), order.size)
