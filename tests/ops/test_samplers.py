"""The seeds are fixed, so the statistical tests never fail by chance."""

import hashlib
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from beam_tensor import ops
from beam_tensor.ops.normal import NormalSampler
from beam_tensor.ops.uniform import UniformSampler
from beam_tensor.streams import Paddle, PaddleMinstd, PaddleOp, TensorFlow, Torch
from beam_tensor.streams.seeds import derive_seed

UNLIKELY = 1e-4
DTYPES = ["float16", "bfloat16", "float32", "float64"]
STREAMS = [TensorFlow(1, 2), Torch(3), Paddle(4), PaddleOp(5), PaddleMinstd(6)]
SAMPLERS = {
    **{f"uniform {dtype}": UniformSampler(seed=7, dtype=dtype) for dtype in DTYPES},
    **{f"normal {dtype}": NormalSampler(seed=7, dtype=dtype) for dtype in DTYPES},
    **{f"{s.name} {dtype}": UniformSampler(0, 1, seed=s, dtype=dtype) for s in STREAMS for dtype in DTYPES[2:]},
}


@pytest.mark.parametrize("name", SAMPLERS)
def test_any_runs_equal_those_of_the_whole_tensor(name):
    sampler = pickle.loads(pickle.dumps(SAMPLERS[name]))
    whole = SAMPLERS[name].take(0, 700_000)
    cuts = np.sort(np.random.default_rng(0).integers(0, whole.size, 4000)).reshape(-1, 2)
    for runs in cuts, cuts[::500], np.array([[3, 3], [5, 6], [6, 9], [11, 600_001]]), cuts[:0]:
        expected = b"".join(whole[start:stop].tobytes() for start, stop in runs)
        assert sampler.take_runs(runs[:, 0], runs[:, 1] - runs[:, 0]).tobytes() == expected
    assert sampler.take(654_321, 7).tobytes() == whole[654_321:654_328].tobytes()


@pytest.mark.parametrize("seed", [0, *STREAMS], ids=repr)
def test_a_tensor_made_in_chunks_equals_the_next_single_call(seed):
    for _ in range(2):
        sampler = UniformSampler(0, 1, seed=seed)
        whole = ops.uniform_random((8, 4), 0, 1, seed=seed)
        for chunks in 1, 2, 3:
            parts = [sampler.take(4 * rows[0], 4 * rows.size) for rows in np.array_split(np.arange(8), chunks)]
            assert np.array_equal(np.concatenate(parts).reshape(8, 4), whole)


@pytest.mark.parametrize("name", ["uniform float32", "normal float64", "tensorflow float64", "paddle_minstd float64"])
def test_streams_that_jump_reach_far_positions(name):
    far = 2**60 + 5
    assert SAMPLERS[name].take(far, 4)[1:].tolist() == SAMPLERS[name].take(far + 1, 3).tolist()
    assert SAMPLERS[name].take(far, 4).tolist() != SAMPLERS[name].take(5, 4).tolist()


def test_no_seed_is_drawn_once_for_a_sampler_and_anew_for_a_call():
    for sampler in UniformSampler(), NormalSampler(), UniformSampler(seed=PaddleOp(0)):
        assert sampler.take(0, 9).tolist() == sampler.take(0, 9).tolist()
    assert ops.uniform_random(9).tolist() != ops.uniform_random(9).tolist()


@pytest.mark.parametrize(
    ("dtype", "digests"),
    [
        ("float16", ["3de1f62a541402e4", "4867c170d0441e24", "20ff3530caa1613f"]),
        ("bfloat16", ["8de14ca6eecd9025", "b1a02fe5c4e20500", "cbf3fe712a1a6bdd"]),
        ("float32", ["6843b542603f8706", "088f5d6e930c4002", "ae5dc9cb458f5f22"]),
        ("float64", ["e685bdd16b3629e0", "70bf06fc075c0e7f", "1fb0ec828312d39b"]),
    ],
)
def test_a_seed_never_changes_its_values(dtype, digests):
    samplers = [
        UniformSampler(-0.3, 0.7, seed=7, dtype=dtype),
        NormalSampler(0.1, 0.3, seed=7, dtype=dtype),
        NormalSampler(0, 0.02, 2, seed=7, dtype=dtype),
    ]
    assert [hashlib.sha256(sampler.take(0, 100_000).tobytes()).hexdigest()[:16] for sampler in samplers] == digests


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("kind", "arguments", "law"),
    [
        (UniformSampler, (-5.3, 10.1), stats.uniform(-5.3, 15.4)),
        (NormalSampler, (3, 0.5), stats.norm(3, 0.5)),
        (NormalSampler, (3, 0.5, 2), stats.truncnorm(-2, 2, 3, 0.5)),
        (NormalSampler, (0, 1, 1e-3), stats.truncnorm(-1e-3, 1e-3)),
        (NormalSampler, (0, 1, 1e300), stats.norm()),
    ],
)
def test_values_follow_their_law_into_the_tails(kind, arguments, law, dtype):
    edges = np.concatenate([[0, 1e-4, 1e-3], np.linspace(0.01, 0.99, 99), [1 - 1e-3, 1 - 1e-4, 1]])
    counts, _ = np.histogram(kind(*arguments, seed=1, dtype=dtype).take(0, 10**6), law.ppf(edges))
    assert counts.sum() == 10**6
    assert stats.chisquare(counts, np.diff(edges) * 10**6).pvalue > UNLIKELY


@pytest.mark.parametrize("kind", [UniformSampler, NormalSampler])
def test_neighbours_shards_seeds_columns_and_kinds_are_independent(kind):
    def eighths(sampler, first=0):
        return sampler.take(first, 50_000).argsort().argsort() * 8 // 50_000

    base = eighths(kind(seed=1))
    others = [eighths(kind(seed=1), lag) for lag in (1, 2, 4, 50_000, 2**34)]
    others += [eighths(kind(seed=seed)) for seed in (2, -1, 2**64 + 1, derive_seed(1, "bias"))]
    others.append(eighths(NormalSampler(seed=1) if kind is UniformSampler else UniformSampler(seed=1, dtype="float64")))
    for other in others:
        assert stats.chi2_contingency(np.bincount(base * 8 + other).reshape(8, 8)).pvalue > UNLIKELY


@pytest.mark.parametrize("dtype", DTYPES)
@settings(max_examples=30)
@given(st.floats(-1000, 1000), st.floats(1.5, 1000))
def test_uniform_stays_in_a_range_of_few_values(dtype, low, steps):
    near = np.array(abs(low)).astype(dtype)
    high = low + steps * 2 * float(np.nextafter(near, np.array(np.inf, dtype)) - near)
    values = ops.uniform_random(2000, low, high, seed=0, dtype=dtype).astype(np.float64)
    assert low <= values.min() <= values.max() < high


@pytest.mark.parametrize("dtype", DTYPES[1:])
def test_uniform_spans_a_range_whose_width_overflows(dtype):
    edge = 1.7e308 if dtype == "float64" else 3e38
    values = ops.uniform_random(2000, -edge, edge, seed=0, dtype=dtype).astype(np.float64) / edge
    assert stats.kstest(values, stats.uniform(-1, 2).cdf).pvalue > UNLIKELY


@pytest.mark.parametrize(
    ("kind", "arguments", "dtype", "law"),
    [
        (UniformSampler, (1, 2), "bfloat16", stats.uniform(1, 1)),
        (UniformSampler, (0.1, 0.11), "float16", stats.uniform(0.1, 0.01)),
        (UniformSampler, (2**24, 2**24 + 20), "float32", stats.uniform(2**24, 20)),
        (NormalSampler, (0, 1, 2), "bfloat16", stats.truncnorm(-2, 2)),
        (NormalSampler, (0, 0.02, 2), "bfloat16", stats.truncnorm(-2, 2, 0, 0.02)),
        (NormalSampler, (1, 0.013, 1), "float16", stats.truncnorm(-1, 1, 1, 0.013)),
    ],
)
def test_the_end_values_get_only_the_mass_that_rounds_to_them(kind, arguments, dtype, law):
    values = kind(*arguments, seed=3, dtype=dtype).take(0, 10**6).astype(np.float64)
    assert law.support()[0] <= values.min() < values.max() <= law.support()[1]
    ends = np.array([values.min(), values.max()]).astype(dtype)
    below, above = (
        law.cdf((ends.astype(float) + np.nextafter(ends, np.array(way, dtype)).astype(float)) / 2)
        for way in (-np.inf, np.inf)
    )
    for end, share in zip(ends, (above - below) / (above[1] - below[0]), strict=True):
        assert stats.binomtest(int((values == float(end)).sum()), values.size, share).pvalue > UNLIKELY


@pytest.mark.parametrize("dtype", DTYPES[:3])
@pytest.mark.parametrize("truncate", [None, 2])
def test_a_narrow_normal_is_the_nearest_value_to_the_float64_one(dtype, truncate):
    wide, narrow = (NormalSampler(0, 1, truncate, seed=5, dtype=t).take(0, 10**6) for t in ("float64", dtype))
    for way in -np.inf, np.inf:
        rival = np.nextafter(narrow, np.array(way, dtype))
        assert (abs(narrow.astype(float) - wide) <= abs(rival.astype(float) - wide)).all()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        *[(lambda s=s: ops.uniform_random(1, 1, 1, seed=s), ValueError, "min must be below") for s in [0, *STREAMS]],
        (lambda: ops.uniform_random(1, np.nan), ValueError, "min must be finite"),
        (lambda: ops.uniform_random(1, 0, "1"), TypeError, "max must be a real number"),
        (lambda: ops.uniform_random(1, dtype="int32"), TypeError, "not int32"),
        (lambda: ops.uniform_random(1, seed=1.5), TypeError, "seed must be an integer"),
        (lambda: ops.uniform_random(1, 0, 1e5, dtype="float16"), ValueError, "float16 ends at 65504"),
        (lambda: ops.uniform_random(1, 1.001, 1.002, dtype="bfloat16"), ValueError, "has no value"),
        (lambda: NormalSampler(std=0), ValueError, "std must be above 0"),
        (lambda: NormalSampler(truncate=0), ValueError, "truncate must be above 0"),
        (lambda: NormalSampler(std=1e4, dtype="float16"), ValueError, "wider dtype"),
        (lambda: NormalSampler(seed=Torch(1)), TypeError, "integer seed"),
        (lambda: UniformSampler(seed=Paddle(1)).take(2**28, 1), ValueError, "268,435,456 elements"),
        (lambda: UniformSampler().take(-1, 1), ValueError, "first must be at least 0"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()
