import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from beam_tensor.kernels.bijection import permute_runs

KEYS, RUNS = st.integers(0, 2**64 - 1), st.integers(0, 2**40)


def splitmix(key, index):
    bits = (key + (index + 1) * 0x9E3779B97F4A7C15) % 2**64
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
    return bits ^ bits >> 31


def fisher_yates(key, size):
    order = list(range(size))
    for i in range(size):
        j = (splitmix(key, i) >> 12) * (i + 1) >> 52
        order[i], order[j] = order[j], order[i]
    return order


def feistel(key, size, position):
    width = math.isqrt(size) + math.isqrt(size) % 2
    sides = [width, (size + width - 1) // width]
    cell = [position % width, position // width]
    for turn in range(12 if math.prod(sides) < 2**20 else 8):
        outer, inner = divmod(splitmix(key, turn), 2**32)
        moved = turn % 2
        bits = (cell[1 - moved] ^ inner) * 0x21F0AAAD % 2**32
        bits = (bits ^ bits >> 15 ^ outer) * 0x735A2D97 % 2**32
        cell[moved] = (cell[moved] - (bits * sides[moved] >> 32)) % sides[moved]
    position = cell[1] * width + cell[0]
    return position if position < size else feistel(key, size, position)


@given(KEYS, st.integers(1, 30) | st.just(4096), RUNS)
def test_short_runs_equal_fisher_yates(key, size, run):
    out = np.empty(2 * size - 1, np.int64)
    permute_runs(key, size, run, 1, 100, False, out)
    first, second = (fisher_yates(splitmix(splitmix(key, size), run + i), size) for i in range(2))
    assert out.tolist() == [100 + at for at in first[1:]] + [100 + size + at for at in second]


@given(KEYS, st.integers(4097, 5000) | st.integers(2**20 - 3000, 2**20 + 9) | st.integers(4097, 2**63 - 1), RUNS)
def test_long_runs_equal_a_plain_feistel_network(key, size, run):
    out = np.empty(70, np.int64)
    permute_runs(key, size, run, size - 70, 0, False, out)
    run_key = splitmix(splitmix(key, size), run)
    assert out.tolist() == [feistel(run_key, size, position) for position in range(size - 70, size)]
