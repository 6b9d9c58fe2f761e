"""Slicing each row's list."""

from beam_tensor.engine.transform import Transform, arguments_of
from beam_tensor.steps.slice import SliceStep


class Slice(Transform):
    """Replace each list with `list[start:stop]`. It also works on batches and on streams.

    Args:
        columns: One list column or several, which must not be padded. A null stays null.
        start: The first item to keep. A negative index counts from the end.
        stop: The first item to leave out.
        into: A new name for the slice of each column. The originals then stay, and nothing counts as truncated.
    """

    __init__ = arguments_of(SliceStep)
