"""Progress of the default runner's workers, for the command's progress bar."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Each is called with a stage ("read" or "write"), the rows just done, and the rows in all.
# The stage "reuse" counts the tasks that a cache has spared.
listeners: list[Callable[[str, int, int], None]] = []


def advance(stage: str, rows: int, total: int) -> None:
    for listener in listeners:
        listener(stage, rows, total)


@contextmanager
def counting() -> Iterator[Counter[str]]:
    """Add up what each stage does meanwhile."""
    counts: Counter[str] = Counter()
    listeners.append(lambda stage, done, _: counts.update({stage: done}))
    try:
        yield counts
    finally:
        listeners.pop()
