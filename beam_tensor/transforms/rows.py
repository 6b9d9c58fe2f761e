"""A source of numbered rows, to build a tensor on."""

from beam_tensor.engine.transform import Source, arguments_of
from beam_tensor.steps.rows import RowsStep


class Rows(Source):
    """Make `n` rows with one int64 column that counts them from 0, for `Fill`, `Uniform` and `Normal` to add to."""

    __init__ = arguments_of(RowsStep)
