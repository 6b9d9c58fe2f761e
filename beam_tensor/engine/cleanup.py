"""Removing what a failed local job leaves behind, when its process ends. A job that succeeds cleans up by itself."""

import atexit
import os
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from beam_tensor.errors import TensorError

_removers: list[tuple[int, str, Callable[[], object]]] = []
# When one worker thread fails, the others run on. They are kept from writing to a place that is being cleared.
_changed = threading.Condition()
_writers: Counter[str | None] = Counter()
_closed: set[str] = set()
# A second caller, which may end the process, waits for the first.
_cleaning = threading.Lock()
# The threads of the jobs that remove their places in the background, by place.
_background: dict[str, ThreadPoolExecutor] = {}


def at_exit(place: str, remove: Callable[[], object]) -> None:
    _closed.discard(place)  # a job that is resumed takes up its old places
    _removers.append((os.getpid(), place, remove))


def soon(place: str, remove: Callable[[], object]) -> None:
    """Remove a place that the job has finished with: in the background if something will wait for that, or else now."""
    if thread := _background.get(place):
        thread.submit(remove)
    else:
        remove()


@contextmanager
def in_background() -> Iterator[None]:
    """Let a built job run on while its places are removed. That takes seconds if the disk is still writing them."""
    places = {place for _, place, _ in _removers} - _background.keys()
    with ThreadPoolExecutor(1, "remove") as thread:
        _background.update(dict.fromkeys(places, thread))
        try:
            yield
        finally:
            for place in places:
                del _background[place]


@contextmanager
def writing_to(place: str | None) -> Iterator[None]:
    with _changed:
        if place in _closed:
            raise TensorError("The job has stopped.")
        _writers[place] += 1
    try:
        yield
    finally:
        with _changed:
            _writers[place] -= 1
            _changed.notify_all()


@atexit.register
def clean_up() -> None:
    with _cleaning:
        # A forked child must leave its parent's job alone.
        ours = [(place, remove) for owner, place, remove in _removers if owner == os.getpid()]
        _removers.clear()
        with _changed:
            _closed.update(place for place, _ in ours)
            _changed.wait_for(lambda: not any(_writers[place] for place, _ in ours), timeout=30)
        for _, remove in ours:
            with suppress(OSError):
                remove()
