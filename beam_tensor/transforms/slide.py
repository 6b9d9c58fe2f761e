"""Sliding windows over each row's lists."""

from beam_tensor.engine.transform import Transform, arguments_of
from beam_tensor.steps.slide import SlideStep


class Slide(Transform):
    """Cut each list into sliding windows, and make a row for each window. The other columns are repeated.

    A row with an empty or null list passes through unchanged. The step must come before batching. It also works on
    streams.

    Args:
        columns: One list column, or several that are equally long in each row. They must not be padded.
        length: The number of items in a window.
        stride: The distance from one window to the next, by default `length`. Skipped items count as truncated.
        anchor: Whether the windows line up with the "end" or the "start" of the list. Only the window at the opposite
            end may be short.
    """

    __init__ = arguments_of(SlideStep)
