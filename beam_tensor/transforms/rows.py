"""A source of numbered rows, to build a tensor on."""

from beam_tensor.engine.transform import Source, arguments_of
from beam_tensor.steps.rows import RowsStep


class Rows(Source):
    """Start a pipeline with `n` rows, which have one int64 column that counts them from 0.

    Add tensors to them with `Fill`, `Uniform` or `Normal`.
    """

    __init__ = arguments_of(RowsStep)
