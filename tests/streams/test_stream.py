import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beam_tensor import ops, streams
from beam_tensor.streams import Paddle, PaddleMinstd, PaddleOp, TensorFlow, Torch
from beam_tensor.streams.descriptions import from_description
from tests.reference import models

INT32, INT64 = (st.integers(-(2**bits), 2**bits - 1).filter(bool) for bits in (31, 63))
RELEASES = st.sampled_from(["2.6", "3.3"])
ARGUMENTS = {
    "TensorFlow": st.tuples(INT64, INT64),
    "Torch": st.tuples(INT64),
    "PaddleMinstd": st.tuples(INT32),
    "PaddleOp": st.tuples(INT32, RELEASES),
    "Paddle": st.tuples(st.integers(0, 2**63 - 1), RELEASES),
}
CALLS = st.lists(
    st.tuples(st.sampled_from([np.float32, np.float64, None]), st.integers(0, 700)), min_size=1, max_size=4
)

each_stream = pytest.mark.parametrize(
    "original", [TensorFlow(1, -2), Torch(3), Paddle(4, "2.6"), PaddleOp(-5), PaddleMinstd(6)], ids=repr
)


def draw(stream, count=5):
    return ops.uniform_random(count, 0, 1, seed=stream).tolist()


@pytest.mark.parametrize("name", ARGUMENTS)
@settings(max_examples=25)
@given(data=st.data(), calls=CALLS, low=st.floats(-100, 100), width=st.floats(0.01, 100))
def test_any_series_of_calls_equals_the_plain_model(name, data, calls, low, width):
    arguments = data.draw(ARGUMENTS[name])
    stream, model = getattr(streams, name)(*arguments), getattr(models, name)(*arguments)
    low, high = (0, 1) if name == "Torch" else (low, low + width)
    for real, n in calls:
        if real:
            made = ops.uniform_random(n, low, high, seed=stream, dtype=real)
            assert made.tobytes() == np.array(model.uniform(n, low, high, real), real).tobytes()
        elif stream.serves_permutations:
            assert ops.randperm(n, seed=stream).tolist() == model.randperm(n)


@each_stream
@pytest.mark.parametrize(
    "duplicate",
    [
        lambda stream: stream.copy(),
        lambda stream: pickle.loads(pickle.dumps(stream)),
        lambda stream: from_description(json.loads(json.dumps(stream.describe()))),
    ],
    ids=["copy", "pickle", "description"],
)
def test_a_duplicate_goes_on_from_the_same_state_on_its_own(original, duplicate):
    stream = original.copy()
    draw(stream, 1000)
    if stream.serves_permutations:
        ops.randperm(777, seed=stream)
    twin = duplicate(stream)
    assert [draw(twin), draw(twin)] == [draw(stream), draw(stream)]
    assert twin.describe() == stream.describe()


@each_stream
def test_threads_get_the_calls_that_one_thread_would(original):
    shared, alone = original.copy(), original.copy()
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda _: draw(shared, 70_000), range(8)))
    assert sorted(together) == sorted(draw(alone, 70_000) for _ in range(8))


@pytest.mark.parametrize("kind", [PaddleMinstd, PaddleOp])
def test_seed_zero_asks_the_system_on_every_call_until_copied(kind):
    stream = kind(0)
    assert draw(stream) != draw(stream)
    pinned = stream.copy()
    assert draw(pinned) == draw(pinned) == draw(kind(pinned.describe()["seed"]))


def test_tensorflow_draws_two_zero_seeds_once_and_records_them():
    stream = TensorFlow(0, 0)
    assert draw(from_description(stream.describe())) == draw(stream) != draw(TensorFlow(0, 0))


def test_paddle_2_6_wraps_a_wide_op_seed():
    assert draw(PaddleOp(2**32 + 7, "2.6")) == draw(PaddleOp(7))


def test_a_description_takes_a_release_that_yaml_read_as_a_number():
    assert from_description({"stream": "paddle", "seed": 1, "release": 2.6}).release == "2.6"


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: TensorFlow(2**63, 1), ValueError, "seed must be at most"),
        (lambda: TensorFlow(1, 2.0), TypeError, "seed2 must be an integer"),
        (lambda: TensorFlow.from_seeds(1, None), TypeError, "op_seed is required"),
        (lambda: Paddle(-1), ValueError, "at least 0"),
        (lambda: Paddle(1, "3.0"), ValueError, "'2.6' or '3.3'"),
        (lambda: PaddleOp(2**31), ValueError, "at most 2147483647"),
        (lambda: PaddleMinstd(2**31), ValueError, "at most 2147483647"),
        (lambda: ops.randperm(3, seed=PaddleMinstd(1)), TypeError, "only uniform values"),
        (lambda: ops.randperm(2**28, seed=Torch(1)), ValueError, "at most 214,748,363 items"),
        (lambda: ops.uniform_random(3, seed=Torch(1)), ValueError, "min=0 and max=1"),
        (lambda: ops.uniform_random(3, seed=Paddle(1), dtype="float16"), TypeError, "float32 or float64"),
        (lambda: ops.uniform_random(3, 1, 1.00000001, seed=PaddleMinstd(1)), ValueError, "once both are float32"),
        (lambda: ops.uniform_random(3, 0, 1e300, seed=Paddle(1), dtype="float64"), ValueError, "cannot hold"),
        (lambda: from_description({"stream": "tensorflo"}), ValueError, "Did you mean 'tensorflow'"),
        (lambda: from_description({"seed": 1}), ValueError, "'stream' is missing"),
        (lambda: from_description({"stream": "torch", "sed": 1}), ValueError, "Did you mean 'seed'"),
        (lambda: from_description({"stream": "tensorflow", "seed": 1}), ValueError, "needs a value for 'seed2'"),
        (lambda: from_description({"stream": "paddle_op", "seed": 1, "position": 1}), ValueError, "no position"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_refused_call_leaves_the_stream_where_it_was():
    stream = Torch(1)
    with pytest.raises(ValueError, match="wider dtype"):
        ops.randperm(300, seed=stream, dtype="int8")
    with pytest.raises(ValueError, match="shape"):
        ops.uniform_random(3, 0, 1, seed=stream, out=np.empty(4, "float32"))
    assert draw(stream) == draw(Torch(1))
