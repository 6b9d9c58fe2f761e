"""What `head` shows of a long row."""

import math

import pyarrow as pa
import pytest

from beam_tensor.cli.values import describe_value


@pytest.mark.parametrize(
    ("row", "shown"),
    [
        ([0] * 48 + [5, 6], "[0 (48 times), 5, 6]"),
        ([-100] * 20 + [1] * 17, f"[-100 (20 times), {'1, ' * 16}... 1 more]"),
        ([math.nan] * 20 + [0.5], "[nan (20 times), 0.5]"),
        ([None] * 20 + [1], "[null (20 times), 1]"),
        ([[0] * 6] * 20 + [[0, 0, 0, 0, 0, 7]], "[[0, 0, 0, 0, ... 2 more] (20 times), [0 (5 times), 7]]"),
        ([5, 6] + [0] * 48, f"[5, 6, {'0, ' * 14}... 34 more]"),
        ([0] * 15 + [5], f"[{'0, ' * 15}5]"),
    ],
)
def test_padding_on_either_side_leaves_the_real_items_in_view(row, shown):
    value = pa.scalar(row)
    assert describe_value(pa.field("x", value.type), value, full=False) == shown
