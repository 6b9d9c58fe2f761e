from bisect import bisect_right
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from beam_tensor.errors import TensorError
from beam_tensor.steps import quantiles
from beam_tensor.steps.bucketize import BucketizeStep, _GivenBoundaries
from tests.fitting import applied, chunk_of, fit
from tests.without_beam import pad_table


def with_boundaries(table, boundaries):
    step = BucketizeStep("x", boundaries)
    return _GivenBoundaries(step.columns, step.boundaries)(chunk_of(table)).table["x"].to_pylist()


def test_a_boundary_starts_its_interval():
    assert with_boundaries({"x": [-np.inf, 0, 0.5, 1, 9, None, np.nan]}, [0, 1]) == [3, 4, 4, 5, 5, 1, 1]
    assert with_boundaries({"x": pa.array([0.7, 0.69], pa.float32())}, [0.7]) == [4, 3]
    assert with_boundaries({"x": [Decimal("0.70"), Decimal("0.69")]}, [0.7]) == [4, 3]
    assert with_boundaries({"x": [2**60, 2**60 + 1]}, [2**60 + 1]) == [3, 4]
    assert with_boundaries(pad_table(pa.table({"x": [[0, 5], [0]]}), "x", 2), [1]) == [[3, 4], [3, 0]]


def nearest_cuts(values, count):
    ordered = sorted(values)
    edges = [at for at in range(1, len(ordered)) if ordered[at] != ordered[at - 1]]
    shares = [k * len(ordered) / count for k in range(1, count)]
    return sorted({ordered[min(edges, key=lambda edge: abs(edge - share))] for share in shares if edges})


@pytest.mark.parametrize("seed", range(12))
def test_quantiles_cut_nearest_to_equal_shares(seed):
    random = np.random.default_rng(seed)
    values = (random.lognormal(seed % 4 - 1, 1.5, 1 + 25 * seed).astype(int) - 2).tolist()
    step, table = BucketizeStep("x", quantiles=2 ** (1 + seed % 3)), {"x": [*values, None]}
    fitted, cuts = fit(step, table, rows_each=23), nearest_cuts(values, step.quantiles)
    ids = [3 + bisect_right(cuts, value) for value in values]
    assert fitted.to_pydict() == {"start": [-np.inf, *cuts], "count": np.bincount(ids)[3:].tolist()}
    assert applied(step, step.restore(fitted), table)["x"].to_pylist() == [*ids, 1]


@pytest.mark.parametrize("kind", ["normal", "seconds with outliers", "heavy tail"])
def test_many_values_take_bounded_memory_and_give_the_same_even_intervals_for_any_chunks(kind, monkeypatch):
    monkeypatch.setattr(quantiles, "MAX_BINS", 1024)
    random = np.random.default_rng(0)
    values = {
        "normal": random.normal(size=20_000),
        "seconds with outliers": np.append(1.7e9 + random.random(19_998) * 86_400, [0, 1e300]),
        "heavy tail": np.sort(random.lognormal(0, 5, 20_000)),
    }[kind]
    step = BucketizeStep("x", quantiles=10)
    assert step.summarise(chunk_of({"x": values})).num_rows <= 1024
    first, *others = (fit(step, {"x": values}, rows_each) for rows_each in (300, 3000, 20_000))
    assert others == [first] * 2
    counts = np.bincount(applied(step, first, {"x": values})["x"])[3:]
    assert counts.tolist() == first["count"].to_pylist() == pytest.approx([2000] * 10, rel=0.1)


def test_a_fit_that_counted_nothing_stops_at_the_first_value():
    step = BucketizeStep("x", quantiles=2, where="x > 5")
    fitted = fit(step, {"x": [1, 2]})
    assert applied(step, fitted, {"x": pa.array([None], pa.int8())})["x"].to_pylist() == [1]
    with pytest.raises(TensorError, match="no value of 'x' was counted"):
        applied(step, fitted, {"x": [1]})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "set one of"),
        ({"boundaries": [1], "quantiles": 2}, "set one of"),
        ({"boundaries": [2, 1]}, "rising"),
        ({"boundaries": 4}, "must be a list"),
        ({"boundaries": [1], "fit_on": "train"}, "not fitted"),
        ({"quantiles": 10**6}, "at most 4,096"),
    ],
)
def test_wrong_arguments_are_refused(arguments, message):
    with pytest.raises(TensorError, match=message):
        BucketizeStep("x", **arguments)
