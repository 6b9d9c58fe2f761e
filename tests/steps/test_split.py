import numpy as np
import pyarrow as pa
import pytest

from beam_tensor.arrow.conform import plain_table
from beam_tensor.errors import TensorError
from beam_tensor.steps.split.arguments import check_fractions
from beam_tensor.steps.split.by_hash import sides_of

FRACTIONS = {"train": 0.5, "valid": 0.2, "test": 0.3}


def sides(*keys, fractions=FRACTIONS, seed=0):
    table = plain_table(pa.table(keys, names=[f"key{index}" for index in range(len(keys))]))
    return [list(fractions)[side] for side in sides_of(table, table.schema.names, fractions, seed)]


def initials(names):
    return "".join({"train": "T", "valid": "v", "test": "t"}[name] for name in names)


def test_sides_never_change():
    assert initials(sides(range(-4, 20))) == "TTTTTttTtvtTTttttTTTtTTT"
    assert initials(sides([f"user {n}" for n in range(24)], seed=1)) == "TTtTtTtvTttTtTvtTttttTTT"
    assert initials(sides(range(24), ["é", None] * 12)) == "tvTTTTtTTvvvvTtTTtTTvTTt"


@pytest.mark.parametrize("type", ["int8", "uint8", "int16", "int32", "uint64", "float32", "float64"])
def test_a_number_keeps_its_side_in_any_type(type):
    keys = [*range(100), None]
    assert sides(pa.array(keys, type)) == sides(keys)


def test_nan_is_a_missing_key_and_fractions_are_keys_of_their_own():
    for seed in range(8):
        assert sides([float("nan"), -0.0, -3.0], seed=seed) == sides([None, 0, -3], seed=seed)
    assert set(sides(np.linspace(0.1, 0.9, 50))) == set(FRACTIONS)


def test_text_keeps_its_side_in_any_layout():
    keys = pa.array([f"user {n}" for n in range(100)])
    layouts = [keys.cast(pa.large_string()), keys.cast(pa.string_view()), keys.dictionary_encode()]
    for layout in [*layouts, pa.chunked_array([keys[:30], keys[30:]])]:
        assert sides(layout[10:]) == sides(keys)[10:]


def test_the_order_of_the_fractions_does_not_matter():
    assert sides(range(200), fractions=dict(reversed(FRACTIONS.items()))) == sides(range(200))


def test_shares_follow_the_fractions_and_seeds_are_unrelated():
    first, second = (np.array(sides(np.arange(40_000), seed=seed)) for seed in (0, 1))
    for name, share in FRACTIONS.items():
        assert (first == name).mean() == pytest.approx(share, abs=0.01)
        assert (second[first == "train"] == name).mean() == pytest.approx(share, abs=0.015)


def test_a_fraction_of_zero_gets_no_rows():
    assert set(sides(range(500), fractions={"a": 0, "b": 1, "c": 0})) == {"b"}


@pytest.mark.parametrize(
    ("fractions", "message"),
    [
        ([0.9, 0.1], "must map names to shares"),
        ({"train": 0.8, "test": 0.1}, "add up to 1, not 0.9"),
        ({"train": 90, "test": 10}, "a number from 0 to 1"),
        ({"train": float("nan")}, "a number from 0 to 1"),
        *(({name: 1}, "cannot name a folder") for name in ["..", "a/b", "_hidden", "day=1", "", 3]),
    ],
)
def test_bad_fractions_are_explained(fractions, message):
    with pytest.raises(TensorError, match=message):
        check_fractions(fractions)


def test_text_that_spells_an_integer_plainly_has_its_side():
    numbers = [*range(-50, 50), 2**63 - 1, -(2**63), None]
    assert sides(["007", *(n if n is None else str(n) for n in numbers)])[1:] == sides(numbers)
    large = range(2**64 - 30, 2**64)
    assert sides(list(map(str, large))) == sides(pa.array(large, pa.uint64()))


@pytest.mark.parametrize("spell", ["0{}".format, "+{}".format, "{} ".format, lambda n: str(n + 2**64)])
def test_other_spellings_are_keys_of_their_own(spell):
    assert sides(list(map(spell, range(50)))) != sides(range(50))
