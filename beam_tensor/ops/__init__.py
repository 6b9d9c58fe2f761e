"""The operators, on NumPy arrays."""

from beam_tensor.ops.fill import fill_constant
from beam_tensor.ops.mask import sequence_mask
from beam_tensor.ops.pad import sequence_pad, sequence_unpad
from beam_tensor.ops.shuffle import random_shuffle, randperm
from beam_tensor.ops.uniform import uniform_random

__all__ = [
    "fill_constant",
    "random_shuffle",
    "randperm",
    "sequence_mask",
    "sequence_pad",
    "sequence_unpad",
    "uniform_random",
]
