"""Every framework stream against what the framework itself returned."""

import math

import numpy as np

from beam_tensor import ops
from beam_tensor.streams import Paddle, PaddleMinstd, PaddleOp, TensorFlow, Torch
from beam_tensor.streams.twister64 import Twister64
from tests.reference.recorded import assert_recorded, cases

PADDLE = {"op": PaddleOp, "global": Paddle}


def uniform(call, stream):
    return ops.uniform_random(call["shape"], call.get("min", 0), call.get("max", 1), seed=stream, dtype=call["dtype"])


def randperm(call, stream):
    return ops.randperm(call["n"], seed=stream, dtype=call["dtype"])


def shuffle(call, stream):
    numbers = np.arange(math.prod(call["shape"]))
    items = np.array([f"s{i}" for i in numbers]) if call["dtype"] == "string" else numbers.astype(call["dtype"])
    return ops.random_shuffle(items.reshape(call["shape"]), seed=stream)


@cases("engines", lambda case: case["engine"] == "mt19937_64")
def test_the_64_bit_twister(case):
    engine = {"direct": Twister64.from_value, "seed_seq": Twister64.from_sequence}[case["seeding"]](case["seed"])
    assert [f"{draw:016x}" for draw in engine.draw(4)] == case["first"]
    engine.discard(9995)
    assert f"{engine.draw(1)[0]:016x}" == case["draw_10000"]


@cases("uniform_minstd")
def test_paddle_minstd(case):
    assert_recorded(uniform(case, PaddleMinstd(case["seed"])), case["out"])


@cases("uniform_paddle")
def test_paddle_uniform(case):
    for release in "3.3", "2.6":
        stream = PADDLE[case["seeding"]](case["seed"], release)
        for call in case["calls"]:
            assert_recorded((uniform if call["op"] == "uniform" else randperm)(call, stream), call["out"])


@cases("randperm_paddle")
def test_paddle_randperm(case):
    for release, field in ("3.3", "out"), ("2.6", "out_divide"):
        stream = PADDLE[case["seeding"]](case["seed"], release)
        for call in case["calls"]:
            assert_recorded(randperm(call, stream), call.get(field, call["out"]))


@cases("shuffle_tf")
def test_tensorflow_raw_shuffle(case):
    stream = TensorFlow(case["seed"], case["seed2"])
    for call in case["calls"]:
        assert_recorded(shuffle(call, stream), call["out"])


@cases("shuffle_tf_api", lambda case: case["op_seed"] is not None)
def test_tensorflow_shuffle_with_an_op_seed(case):
    stream = TensorFlow.from_seeds(case["global_seed"], case["op_seed"])
    for call in case["calls"]:
        assert [stream.seed, stream.seed2] == call["kernel_seeds"]
        assert_recorded(shuffle(call, stream), call["out"])


@cases("shuffle_tf_api", lambda case: case["op_seed"] is None)
def test_tensorflow_shuffle_given_the_op_seed_that_it_picked(case):
    for call in case["calls"]:
        stream = TensorFlow.from_seeds(case["global_seed"], call["kernel_seeds"][1])
        assert_recorded(shuffle(call, stream), call["out"])


@cases("uniform_tf", lambda case: case["api"] != "stateless")
def test_tensorflow_uniform(case):
    if case["api"] == "raw":
        stream = TensorFlow(case["seed"], case["seed2"])
    else:
        stream = TensorFlow.from_seeds(case["global_seed"], case["op_seed"])
    for call in case["calls"]:
        assert_recorded(uniform(call, stream), call["out"])


@cases("torch")
def test_torch(case):
    stream = Torch(case["seed"])
    for call in case["calls"]:
        made = randperm(call, stream) if call["op"] == "randperm" else uniform(call | {"shape": call["n"]}, stream)
        assert_recorded(made, call["out"])
