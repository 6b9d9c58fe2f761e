import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beam_tensor.streams.runs import Runs


@st.composite
def runs(draw):
    gaps, lengths = np.array(draw(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 9)))), int).reshape(-1, 2).T
    return Runs.checked((gaps + lengths).cumsum() - lengths, lengths)


def positions(runs):
    return [start + i for start, length in zip(*runs, strict=True) for i in range(length)]


@given(runs(), st.integers(1, 12))
def test_blocks_hold_every_position_once_and_in_order(runs, size):
    blocks = list(runs.blocks(size))
    assert [position for _, block in blocks for position in positions(block)] == positions(runs)
    assert all(positions(block) == positions(runs)[place] and block.size <= size for place, block in blocks)


@given(runs(), st.integers(0, 40), st.integers(0, 40))
def test_between_keeps_the_positions_in_a_window(runs, low, width):
    assert positions(runs.between(low, low + width)) == [at for at in positions(runs) if low <= at < low + width]


@pytest.mark.parametrize(
    ("starts", "lengths", "message"),
    [
        ([5, 0], 1, "rising order"),
        ([0, 2], [3, 1], "overlap"),
        ([-1], 1, "starts must lie between"),
        ([0], -1, "lengths must lie between"),
        ([2**62], 2**62, "must lie between"),
        ([0, 5], [1], "of one length"),
    ],
)
def test_bad_runs_are_refused(starts, lengths, message):
    with pytest.raises(ValueError, match=message):
        Runs.checked(starts, lengths)
