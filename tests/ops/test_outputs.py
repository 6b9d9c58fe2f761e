import numpy as np
import pytest

from beam_tensor import ops
from beam_tensor.streams import TensorFlow

each_operator = pytest.mark.parametrize(
    "operator",
    [
        lambda out: ops.fill_constant((2, 3), 7, out=out),
        lambda out: ops.uniform_random((2, 3), seed=1, out=out),
        lambda out: ops.uniform_random((2, 3), seed=TensorFlow(1, 2), out=out),
        lambda out: ops.sequence_pad(np.float32([1, 2, 3, 4]), [0, 1, 4], out=out)[0],
    ],
    ids=["fill", "uniform", "stream", "pad"],
)


@each_operator
def test_out_is_filled_and_returned_and_its_neighbours_are_untouched(operator, tmp_path):
    memory = np.memmap(tmp_path / "memory", "float32", "w+", shape=(9, 2, 3))
    memory[:] = -5
    out = memory[4]
    assert operator(out) is out
    assert np.array_equal(out, operator(None))
    assert (np.delete(memory, 4, axis=0) == -5).all()


@each_operator
@pytest.mark.parametrize(
    ("out", "error", "message"),
    [
        ([[0] * 3] * 2, TypeError, "NumPy array"),
        (np.zeros((2, 3), "float16"), TypeError, "dtype, float32, not float16"),
        (np.zeros((2, 2), "float32"), ValueError, r"shape, \(2, 3\)"),
        (np.zeros((3, 2), "float32").T, ValueError, "C-contiguous"),
        (np.frombuffer(bytes(24), "float32").reshape(2, 3), ValueError, "writable"),
        (np.zeros(25, "uint8")[1:].view("float32").reshape(2, 3), ValueError, "aligned"),
    ],
)
def test_an_unfit_out_is_refused(operator, out, error, message):
    with pytest.raises(error, match=message):
        operator(out)
