"""Flushing shards to the disk while the worker goes on to the next. Its bundle ends only once they are there."""

import os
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


def store_that_flushes_later(folder: str) -> Store:
    return store_for(folder) if is_url(folder) else _FlushingLater()


def forget_flushes() -> None:
    """Those of a bundle that failed on this thread are no concern of the next."""
    _bundle.flushes = []


def await_flushes() -> None:
    while _bundle.flushes:
        _bundle.flushes.pop().result()


class _FlushingLater(LocalStore):
    def sync(self, path: str) -> None:
        _bundle.flushes.append(_flushers(os.getpid()).submit(_flush, path))


def _flush(path: str) -> None:
    with writing(os.path.dirname(path)):
        LocalStore().sync(path)


@cache
def _flushers(process: int) -> ThreadPoolExecutor:
    """A forked process needs new threads."""
    return ThreadPoolExecutor(_AT_ONCE, "flush")
