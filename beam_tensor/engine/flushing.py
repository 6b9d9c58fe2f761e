"""Flushing shards to the disk while the worker goes on to the next. Its bundle ends only once they are there."""

import os
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache

from beam_tensor.storage.outputs.staging import writing
from beam_tensor.storage.store import LocalStore, Store, is_url
from beam_tensor.storage.stores import store_for

_AT_ONCE = 4


class _Bundle(threading.local):
    def __init__(self) -> None:
        self.flushes: list[Future[None]] = []


_bundle = _Bundle()


def store_that_flushes_later(folder: str, *, reads_back: bool) -> Store:
    """`reads_back` says whether the job will read the files again."""
    return store_for(folder) if is_url(folder) else _FlushingLater(reads_back)


def forget_flushes() -> None:
    """Those of a bundle that failed on this thread are no concern of the next."""
    _bundle.flushes = []


def await_flushes() -> None:
    while _bundle.flushes:
        _bundle.flushes.pop().result()


class _FlushingLater(LocalStore):
    def __init__(self, reads_back: bool) -> None:
        self._reads_back = reads_back

    def sync(self, path: str) -> None:
        _bundle.flushes.append(_flushers(os.getpid()).submit(self._flush, path))

    def _flush(self, path: str) -> None:
        with writing(os.path.dirname(path)):
            LocalStore().sync(path)
            if not self._reads_back:
                _drop_from_page_cache(path)


def _drop_from_page_cache(path: str) -> None:
    """The next shard then reuses these pages, where it would take new ones or push the spill files out."""
    if sys.platform == "linux":
        with open(path, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


@cache
def _flushers(process: int) -> ThreadPoolExecutor:
    """A forked process needs new threads."""
    return ThreadPoolExecutor(_AT_ONCE, "flush")
