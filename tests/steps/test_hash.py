import numpy as np
import pyarrow as pa
import pytest

from beam_tensor.errors import TensorError
from beam_tensor.steps.hash import HashStep
from tests.fitting import chunk_of
from tests.without_beam import pad_table

_ALL = 2**64 - 1


def hashed(table, *arguments, **keywords):
    return HashStep(*arguments, **keywords)(chunk_of(table)).table.to_pydict()


def mix(word):
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        word = (word ^ word >> shift) * factor & _ALL
    return word ^ word >> 31


def hash_run(words, seed):
    total = key = mix(seed)
    for word in words:
        key = key + 0x9E3779B97F4A7C15 & _ALL
        total += mix(mix(word ^ key) + key & _ALL)
    return mix(total & _ALL)


def reference(values, buckets, seed=0):
    if None in values:
        return 1
    total, *others = (hash_run([hash_run(str(value).encode(), seed)], seed) for value in values)
    for other in others:
        total = hash_run([total], seed) + other & _ALL
    return 3 + total % buckets


@pytest.mark.parametrize("seed", [0, 5])
def test_ids_are_those_of_the_fixed_hash(seed):
    a, b = ["x", "", None, "été", "x"], [1, -2, 3, None, 2**40]
    assert hashed({"a": a, "b": b}, ["a", "b"], 1000, seed=seed) == {
        "a": [reference([value], 1000, seed) for value in a],
        "b": [reference([value], 1000, seed) for value in b],
    }
    crossed = [reference(pair, 1000, seed) for pair in zip(a, b, strict=True)]
    assert hashed({"a": a, "b": b}, ["a", "b"], 1000, into="c", seed=seed) == {"a": a, "b": b, "c": crossed}


def test_a_number_gets_the_id_of_its_text_whatever_its_type():
    table = {"a": ["7", "10000000000", None], "b": pa.array([7, 10**10, None], pa.uint64()), "c": [7.0, 1e10, np.nan]}
    ids = hashed(table, list(table), 2**30)
    assert ids["a"] == ids["b"] == ids["c"]
    assert len(set(hashed({"a": [7.0, 7.5, 7.25, np.inf]}, "a", 2**30)["a"])) == 4


def test_lists_keep_their_shape_and_padding_is_0():
    one, two = (reference([value], 50) for value in (1, 2))
    assert hashed({"x": [[1, None], None, [2]]}, "x", 50)["x"] == [[one, 1], None, [two]]
    assert hashed(pad_table(pa.table({"x": [[1, 2], [2]]}), "x", 2), "x", 50)["x"] == [[one, two], [two, 0]]
    assert hashed({"x": [[1], []], "y": [[2], []]}, ["x", "y"], 50, into="c")["c"] == [[reference([1, 2], 50)], []]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"x": [[1], [2]], "y": [[1], [2, 3]]}, r"differ in shape.*row 1"),
        ({"x": [[1]], "y": [1]}, "differ in shape"),
        ({"x": [{"a": 1}], "y": [1]}, "not text, numbers or dates"),
        ({"x": [1], "y": [1], "c": [1]}, "already a column 'c'"),
    ],
)
def test_what_cannot_be_crossed_is_refused(table, message):
    with pytest.raises(TensorError, match=message):
        hashed(table, ["x", "y"], 10, into="c")
