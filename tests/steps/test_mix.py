from collections import Counter
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beam_tensor.arrow.ragged import as_lists, lengths_of
from beam_tensor.chunks.chunk import Chunk, Numbering
from beam_tensor.chunks.cutting import Cut
from beam_tensor.chunks.tally import count_input
from beam_tensor.errors import TensorError
from beam_tensor.plan.routing import redistribute_here
from beam_tensor.steps.mix.step import MixStep
from beam_tensor.streams.permutation import Permutation
from tests.stages import balanced_counts


def mix(table, weights, edges=(), chunk_bytes=1 << 20, watch=lambda chunk: None, seed=7, **arguments):
    table = pa.table(table)
    numbering = Numbering("input", len(table), 1)
    parts = [(a, table.slice(a, b - a)) for a, b in pairwise([0, *sorted(edges), len(table)])]
    chunks = [Chunk(part, start, numbering, tally=count_input(part)) for start, part in parts]
    mixed = redistribute_here(MixStep("source", weights, seed=seed, **arguments), chunks, Cut(chunk_bytes), watch)
    assert [chunk.start for chunk in mixed] == [0, *np.cumsum([len(chunk) for chunk in mixed])[:-1]]
    return pa.concat_tables(chunk.table for chunk in mixed), balanced_counts(mixed)


def sources(lengths=None, **rows):
    names = np.random.default_rng(0).permutation(np.repeat(list(rows), list(rows.values())))
    lengths = np.arange(len(names)) * 7 % 13 if lengths is None else lengths
    x = as_lists(pa.array(np.zeros(lengths.sum(), np.int8)), lengths, pa.list_(pa.int8()))
    return pa.table({"source": names, "id": np.arange(len(names)), "x": x})


def shares(table):
    return Counter(table["source"].to_pylist())


def test_one_source_repeats_and_the_other_is_sampled():
    result, counts = mix(sources(a=10, b=20), {"a": 1, "b": 1}, total=30)
    assert shares(result) == {"a": 15, "b": 15}
    assert (counts["added"], counts["dropped"]) == (5, 5)


@pytest.mark.parametrize(
    ("weights", "expected"),
    [({"a": 0.1, "b": 0.9}, {"a": 10, "b": 90}), ({"a": 1, "b": 1}, {"a": 10, "b": 10}), ({"a": 0, "b": 2}, {"b": 90})],
)
def test_the_largest_mix_repeats_nothing(weights, expected):
    result, counts = mix(sources(a=10, b=90), weights)
    assert (shares(result), counts["added"]) == (expected, 0)


@given(
    st.lists(st.tuples(st.integers(2, 30), st.integers(1, 5)), min_size=1, max_size=3),
    st.none() | st.integers(1, 200),
    st.sampled_from([None, "x"]),
    st.data(),
)
def test_shares_hold_repeats_are_even_and_chunks_do_not_matter(specs, total, column, data):
    table = sources(**{f"s{index}": rows for index, (rows, _) in enumerate(specs)})
    table = table.set_column(2, "x", pa.array([[0] * (1 + row * 7 % 13) for row in range(len(table))]))
    weights = {f"s{index}": weight for index, (_, weight) in enumerate(specs)}
    edges = data.draw(st.lists(st.integers(0, len(table)), max_size=3))
    result, counts = mix(table, weights, total=total, column=column)
    assert result == mix(table, dict(reversed(weights.items())), edges, 2000, total=total, column=column)[0]

    rows, times = table.to_pylist(), Counter(result["id"].to_pylist())
    assert result.to_pylist() == [rows[id] for id in result["id"].to_pylist()]
    assert counts["dropped"] == len(rows) - len(times)
    amounts = {name: {r["id"]: len(r["x"]) if column else 1 for r in rows if r["source"] == name} for name in weights}
    unit = (total / sum(weights.values())) if total else min(sum(amounts[s].values()) / w for s, w in weights.items())
    for name, amount in amounts.items():
        assert np.ptp([times[id] for id in amount]) <= 1
        assert total or max(times[id] for id in amount) <= 1
        taken = sum(times[id] * each for id, each in amount.items())
        assert abs(taken - unit * weights[name]) < max(amount.values()) + (total is None)
    assert column or not total or len(result) == total


@pytest.mark.parametrize("seed", range(3))
def test_a_quota_of_items_is_met_whatever_their_skew(seed):
    lengths = np.random.default_rng(1).lognormal(4, 1.2, 40_000).astype(np.int64)
    result, _ = mix(sources(lengths, a=30_000, b=10_000), {"a": 1, "b": 3}, column="x", total=4e6, seed=seed)
    taken = Counter()
    for name, items in zip(result["source"].to_pylist(), lengths_of(result["x"].combine_chunks()), strict=True):
        taken[name] += items
    assert max(abs(taken["a"] - 1e6), abs(taken["b"] - 3e6)) < lengths.max()


def test_every_row_is_as_likely_and_sources_are_shuffled():
    table = sources(np.arange(1, 9) ** 2, a=8)
    drawn = Counter(
        id for seed in range(300) for id in mix(table, {"a": 1}, column="x", total=51, seed=seed)[0]["id"].to_pylist()
    )
    assert all(45 < drawn[id] < 105 for id in range(8))
    names = mix(sources(a=3000, b=100), {"a": 1, "b": 1}, total=6000)[0]["source"].to_numpy()
    assert 2800 < np.count_nonzero(names[1:] != names[:-1]) < 3200


def test_many_passes_are_made_in_parts_of_a_chunks_size():
    sizes = []
    result, _ = mix(
        sources(a=3), {"a": 1}, chunk_bytes=20_000, total=9000, watch=lambda chunk: sizes.append(chunk.table.nbytes)
    )
    assert Counter(result["id"].to_pylist()) == dict.fromkeys(range(3), 3000)
    assert max(sizes) < 20_000


def test_a_seed_keeps_its_output():
    table = {"source": list("abb" * 4), "id": range(12), "x": [[0] * (id * 7 % 13) for id in range(12)]}
    assert mix(table, {"a": 1, "b": 1}, total=10)[0]["id"].to_pylist() == [1, 4, 6, 0, 11, 9, 2, 9, 3, 8]
    assert mix(table, {"a": 1, "b": 1}, total=50, column="x")[0]["id"].to_pylist() == [8, 7, 0, 2, 1, 3, 6, 9]


@pytest.mark.parametrize(("values", "weights"), [([1, 2], {1: 1, "2": 3}), ([True, False], {True: 1, "false": 3})])
def test_sources_may_be_numbers_or_flags(values, weights):
    assert shares(mix({"source": values}, weights, total=4)[0]) == {values[0]: 1, values[1]: 3}


@pytest.mark.parametrize(
    ("table", "arguments", "why"),
    [
        ({"source": ["a", "c"]}, {}, "'c', which has no weight.*position 1"),
        ({"source": ["a", None]}, {}, "holds a null"),
        ({"source": ["a"]}, {}, "'b' has a weight, but no row"),
        ({"source": pa.array([], pa.string())}, {}, "'a' has a weight, but no row"),
        ({"source": ["a", "b"], "x": [[1], []]}, {"column": "x"}, "no row with items in 'x'"),
        ({"source": ["a", "b"], "x": ["t", "u"]}, {"column": "x"}, "Tokenize"),
        ({"source": [1.5]}, {}, "not text or whole numbers"),
        ({"source": ["a", "b"]}, {"total": 0}, "total must be"),
    ],
)
def test_mistakes(table, arguments, why):
    with pytest.raises(TensorError, match=why):
        mix(table, {"a": 1, "b": 1}, **arguments)


@pytest.mark.parametrize("weights", [[1], {}, {"a": 0}, {"a": -1}, {"a": float("nan")}, {"a": "1"}, {1: 1, "1": 1}])
def test_bad_weights(weights):
    with pytest.raises(TensorError, match="weight"):
        MixStep("source", weights)


@pytest.mark.parametrize("rows", [5, 4096, 4097, 100_003])
def test_a_permutation_gives_the_same_at_any_points(rows):
    order, points = Permutation(rows, 3), np.random.default_rng(0).integers(0, rows, 3000)
    assert np.array_equal(order.destinations_of(points), order.destinations(0, rows)[points])


@pytest.mark.parametrize("arguments", [{"total": 1e12}, {"total": 1e18, "column": "x"}])
def test_a_total_far_beyond_the_input_stops_before_any_row_is_repeated(arguments):
    with pytest.raises(TensorError, match=r"'a' would be repeated .* Lower `total`"):
        mix(sources(a=20, b=20), {"a": 1, "b": 1}, **arguments)
