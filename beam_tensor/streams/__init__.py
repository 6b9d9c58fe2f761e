"""Random streams that give the same bits as a framework. Pass one wherever a `seed` is taken."""

from beam_tensor.streams.paddle import Paddle, PaddleMinstd, PaddleOp
from beam_tensor.streams.stream import Stream
from beam_tensor.streams.tensorflow import TensorFlow
from beam_tensor.streams.torch import Torch

__all__ = ["Paddle", "PaddleMinstd", "PaddleOp", "Stream", "TensorFlow", "Torch"]
