"""The global shuffle."""

from beam_tensor.engine.transform import Transform, arguments_of
from beam_tensor.steps.shuffle import ShuffleStep


class Shuffle(Transform):
    """Shuffle all rows. The same seed gives the same order on any runner.

    Of n rows, output row j is input row `ops.randperm(n, seed=seed)[j]`. It needs the whole data set, so the input must
    be bounded and in the global window.

    Args:
        seed: An integer, or a generator from `beam_tensor.streams`, which is copied. None draws a seed, which is logged
            and recorded in the manifest.
        within: Shuffle only among each run of this many consecutive rows, which moves much less data.
    """

    __init__ = arguments_of(ShuffleStep)
