"""Next-item targets."""

from beam_tensor.engine.transform import Dropping, arguments_of
from beam_tensor.steps.shift import ShiftStep


class Shift(Dropping):
    """Make the targets for next-item prediction, by adding a list with the item that follows each item.

    Nothing follows the last item, so it is removed. A target is 0 where there is nothing to predict, because the next
    item is null, unknown or not scored. A row without any target is dropped. It also works on streams.

    Args:
        columns: Lists that are equally long in each row, of which the first has the ids to predict. They all lose their
            last item, and so do the other lists that the same `Group` made.
        into: The name of the new column.
        scored: A list of bools that says which items may be targets. It is then removed, unless `columns` names it too.
    """

    __init__ = arguments_of(ShiftStep)
