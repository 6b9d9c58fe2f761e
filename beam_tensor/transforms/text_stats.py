"""Measuring the quality of texts."""

from beam_tensor.engine.transform import Transform, arguments_of
from beam_tensor.steps.text_stats import TextStatsStep


class TextStats(Transform):
    """Add a column for each measure of the Gopher rules (Rae et al. 2021), for `Filter` to judge the texts by.

    A null text has null measures. It works on plain tables and in any window.

    Args:
        column: The texts.
        stats: The measures to add, such as `["words", "duplicate_lines"]`. By default, all.
    """

    __init__ = arguments_of(TextStatsStep)
