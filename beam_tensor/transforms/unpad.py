"""Removing padding."""

from beam_tensor.engine.transform import Transform, arguments_of
from beam_tensor.steps.unpad import UnpadStep


class Unpad(Transform):
    """Remove padding, so that each row holds a list of only its real items. It also works on streams.

    The lengths that `Pad` added are removed once no padded column uses them. Other columns stay as they are.

    Args:
        columns: One padded column or several.
        length_column: The column of true lengths. The default is the one that `Pad` added, or else
            `<first column>_length`.
        side: Whether the padding is on the "right" or the "left".
    """

    __init__ = arguments_of(UnpadStep)
