"""Measuring the quality of texts."""

from beam_tensor.engine.transform import Transform, arguments_of
from beam_tensor.steps.text_stats import TextStatsStep


class TextStats(Transform):
    """Add columns that measure the quality of each text, as in the Gopher rules (Rae et al. 2021).

    Follow it with a `Filter` on those columns. A null text gets null measures. It also works on streams.

    Args:
        column: The column of texts.
        stats: The measures to add, such as `["words", "duplicate_lines"]`. The default is all of them.
    """

    __init__ = arguments_of(TextStatsStep)
