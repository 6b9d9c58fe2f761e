"""Turning off the thread pool of `tokenizers` 1.0 while several of our own threads tokenise.

They keep the cores busy already, and handing work to the pool as well makes encoding about 15% slower. The setting
belongs to the whole process, so it is put back afterwards.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class _Sharing:
    def __init__(self) -> None:
        self._lock, self._threads, self._setting = threading.Lock(), 0, 1

    @contextmanager
    def __call__(self) -> Iterator[None]:
        self._count(1)
        try:
            yield
        finally:
            self._count(-1)

    def _count(self, change: int) -> None:
        import tokenizers

        if not hasattr(tokenizers, "set_max_threads"):
            return
        with self._lock:
            was_shared = self._threads > 1
            self._threads += change
            if self._threads > 1 and not was_shared:
                self._setting = tokenizers.get_max_threads()
                tokenizers.set_max_threads(1)
            elif was_shared and self._threads == 1:
                tokenizers.set_max_threads(self._setting)


sharing_cores = _Sharing()
