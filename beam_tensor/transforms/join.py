"""Columns from another table."""

from beam_tensor.engine.transform import Dropping, arguments_of
from beam_tensor.steps.join.step import JoinStep


class Join(Dropping):
    """Add to each row the columns of its match, which is the row of `other` that has the same key.

    Rows keep their order and are never multiplied, so a key that repeats in `other` is an error wherever columns are
    added. A null key matches nothing.

    Args:
        other: The other table, of any size, as a path, a dict of the arguments of `ReadSequences` or a PCollection.
        on: The column or columns of the key.
        how: "left" gives nulls to a row without a match, and "inner" drops it. "semi" keeps only the rows with a match
            and "anti" only those without, and neither adds columns.
        columns: The columns to add. The default is all but the key.
        asof: A column of times that both sides have. The match is then the key's latest row at or before the row's own
            time.
        tolerance: With `asof`, how much older the match may be, such as "7d".
        broadcast: Whether to copy `other` to every worker. By default it is copied if it is known to be small. It is
            always copied if the rows are in windows or in batches.
    """

    __init__ = arguments_of(JoinStep)
