from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from beam_tensor.steps.keys import HIGH, LOW, hash_keys, rank_hashes, rank_keys, sort_by_key
from beam_tensor.steps.partitioning import receivers_by_hash

# What a null is hashed as, where it is not told apart.
NULL_WORD = 0x6E756C6CA5C3E197


def hashes(*columns):
    halves = hash_keys(columns)
    return list(zip(halves[HIGH].tolist(), halves[LOW].tolist(), strict=True))


@pytest.mark.parametrize(
    "values",
    [
        pa.array([None, 0, 1, -1, NULL_WORD, 2**53, 2**53 + 1]),
        pa.array([None, 0.0, np.nan, np.inf, 5e-324]),
        pa.array([None, "", "\0", "\0\0", "a", "A", "a ", "ab", "ba"]),
        pa.array([None, False, True]),
        pa.array([None, Decimal("0.0"), Decimal("0.1")]),
        pa.array([None, [], [None], [0], [0, 0], [1, 2], [2, 1]]),
        pa.array([[], [[]], [[], []], [["a", "b"]], [["a"], ["b"]], [["ab"]]]),
        pa.array([None, {"a": None, "b": None}, {"a": 1, "b": None}, {"a": None, "b": 1}]),
        pa.array([[], [("a", 1)], [("a", 2)]], pa.map_(pa.string(), pa.int8())),
    ],
    ids=lambda values: str(values.type),
)
def test_values_that_look_alike_differ_in_both_halves_wherever_they_stand(values):
    together = hashes(values)
    assert all(len(set(half)) == len(values) for half in zip(*together, strict=True))
    assert together == [hashes(values.slice(row, 1))[0] for row in range(len(values))]


def test_columns_do_not_run_together():
    assert len(set(hashes(pa.array(["a", "ab", "b", None, "a"]), pa.array(["b", "", "a", "a", None])))) == 5


def test_equal_floats_are_one_key():
    assert hashes(pa.array([0.0, np.nan])) == hashes(pa.array([-0.0, -np.nan], pa.float32()))


def test_keys_that_share_half_of_their_hash_stay_apart():
    high, low = np.array([[7, 2**64 - 1, 7, 0, 7], [2, 0, 1, 0, 2]], np.uint64)
    assert [array.tolist() for array in sort_by_key(high, low)] == [[3, 2, 0, 4, 1], [0, 1, 2, 4, 5]]
    assert rank_hashes(high, low).tolist() == [2, 3, 1, 0, 2]


@pytest.mark.parametrize(
    "columns",
    [
        [[9, 5, 0, 5, -1]],
        [["x", "b", "", "b", "a"]],
        [[9, 0, None, 0]],
        [[9.0, 0.0, -0.0]],
        [[1, 1, 1], [7, 2, 3]],
        [[9]],
    ],
)
def test_keys_are_ranked_by_their_hashes(columns):
    columns = [pa.array(column).slice(1) for column in columns]
    keys = hashes(*columns)
    assert rank_keys(columns).tolist() == [sorted(set(keys)).index(key) for key in keys]


def test_receivers_get_even_ranges_of_hashes():
    receivers = receivers_by_hash(np.sort(hash_keys([pa.array(range(70_000))])[HIGH]), 7)
    assert (np.diff(receivers) >= 0).all()
    assert np.bincount(receivers) == pytest.approx([10_000] * 7, rel=0.05)
