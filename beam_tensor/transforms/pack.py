"""Packing several sequences into each row."""

from beam_tensor.engine.transform import Dropping, arguments_of
from beam_tensor.steps.pack.step import PackStep


class Pack(Dropping):
    """Put several sequences in each row of `length` cells, and add int32 ids and positions of the segments.

    Segments count from 1 in each row, and 0 is padding. Positions count from 0 in each segment. Other columns become
    lists with one entry per segment. Empty and null rows are dropped and counted. The input must be bounded and in the
    global window.

    Args:
        columns: One column, or several with equal lengths in each row.
        length: The width of a packed row.
        value: The pad value, as in `Pad`.
        first_value: Replaces each segment's first item. For labels the default is -100, so that no loss crosses a
            boundary. `{"labels": None}` leaves them as they are.
        overflow: What a longer row causes: "error", "truncate", "split" (other columns repeat) or "drop".
        strategy: "best_fit" keeps sequences whole and places the longest first. "concat" joins all items and cuts
            every `length`, so a longer row is no error there.
        within: Best fit packs each run of this many positions by itself. A run must fit in a worker's memory.
        keep: What truncation keeps: the "start" or the "end".
        segment_column: The name for the ids. None leaves them out, and then nothing in a file tells items from padding.
        position_column: The name for the positions, or None.
    """

    __init__ = arguments_of(PackStep)
