"""Columns from another table."""

from beam_tensor.engine.transform import Dropping, arguments_of
from beam_tensor.steps.join.step import JoinStep


class Join(Dropping):
    """Add to each row the `columns` of the row of `other` that has the same values in the columns `on`.

    `other` is a path, the arguments of `ReadSequences` as a dict, or a PCollection, of any size. Rows keep their order
    and are never multiplied: a key that repeats in `other` is an error. A null key matches nothing. A row without a
    match gets nulls if `how` is "left", and is dropped if it is "inner". "semi" keeps only the rows with a match and
    "anti" only those without, and neither adds columns.

    `asof` names a time column of both. The match is then the key's latest row at or before the row's time, and at most
    `tolerance` before it.

    A small `other` is copied to every worker, and a large one is exchanged with the rows; `broadcast` forces either.
    In windows and after batching it is always copied.
    """

    __init__ = arguments_of(JoinStep)
