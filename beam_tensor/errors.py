"""Errors that a user can mend."""

import difflib
import warnings
from collections.abc import Iterable


class TensorError(ValueError):
    """A mistake in a job or its data. The message says what is wrong, where, and what mends it."""


class RowError(TensorError):
    """A fault in one row of a table. The caller knows which input file that row came from, and adds it."""

    def __init__(self, row: int, problem: str, mend: str) -> None:
        super().__init__(row, problem, mend)
        self.row, self.problem, self.mend = int(row), problem, mend

    def at(self, place: str) -> str:
        return f"{self.problem} ({place}). {self.mend}"

    def __str__(self) -> str:
        return self.at(f"row {self.row}")


class TensorWarning(UserWarning):
    """A job that will cost more time, memory or disk than it need. A result that may be wrong is an error."""


def warn(message: str) -> None:
    # From this one line, so that Python shows a message once however many chunks raise it.
    warnings.warn(message, TensorWarning, stacklevel=1)


def suggest(name: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the known name nearest to a wrong one, or else lists them."""
    names = list(known)
    if nearest := difflib.get_close_matches(name, names, n=1):
        return f"Did you mean {nearest[0]!r}?"
    more = ", ..." if len(names) > 20 else ""
    return f"Choose from {', '.join(map(repr, names[:20]))}{more}." if names else "There are none."
