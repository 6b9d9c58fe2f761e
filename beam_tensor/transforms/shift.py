"""Next-item targets."""

from beam_tensor.engine.transform import Dropping, arguments_of
from beam_tensor.steps.shift import ShiftStep


class Shift(Dropping):
    """Add the list `into`, which has the next item of the first column for each place, and drop each list's last item.

    A target that is unknown, null or not scored is 0, and a row without a target is dropped. It works in any window.

    Args:
        columns: Lists of equal lengths. The other lists that the same `Group` made are shortened with them.
        scored: A list of bools that says which items may be targets. It is used up, unless `columns` names it too.
    """

    __init__ = arguments_of(ShiftStep)
