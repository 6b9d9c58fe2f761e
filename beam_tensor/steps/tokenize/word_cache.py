"""Encoding each distinct word once, for tokenizers whose tokens never reach from one word into the next.

A word here is all that lies between two cuts, and a cut comes before each space that follows a visible character. The
library still makes every id, but sees only the words that are new.
"""

import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from beam_tensor.arrow.ragged import Indices, allocate, offsets_of
from beam_tensor.arrow.value_index import ValueIndex
from beam_tensor.kernels.ragged import copy_runs, read_only
from beam_tensor.kernels.word_cuts import cut_words

# A cache of this many bytes of words is emptied. It then takes about ten times as much memory.
_MAX_BYTES = 6 << 20
# A longer word is unlikely to come again.
_MAX_WORD_BYTES = 64
# Encoding a word costs about as much as indexing this many, so new words wait until a new index is worth its time.
_INDEXED_PER_NEW_WORD = 64
# A word takes twice as long alone as in its text, so text with more new words than this goes to the library whole.
_MOST_NEW_SHARE = 0.5

Ragged = tuple[NDArray[np.int32], Indices]


class _Words(NamedTuple):
    """Some words, their ids end to end, and how many belong to each."""

    texts: pa.LargeStringArray
    ids: NDArray[np.int32]
    lengths: Indices


class _Known:
    """Words that can be looked up. They never change, so threads need no lock to read them."""

    def __init__(self, parts: Sequence[_Words]) -> None:
        texts, ids, lengths = zip(*parts, strict=True)
        self.words = _Words(pa.concat_arrays(texts), np.concatenate(ids), np.concatenate(lengths))
        self.index = ValueIndex(self.words.texts)
        self.offsets = offsets_of(self.words.lengths)


class WordCache:
    """Gives what `encode` does, which takes texts and returns their ids and lengths. Threads may share it."""

    def __init__(self, encode: Callable[[Sequence[str]], Ragged]) -> None:
        self._encode, self._lock = encode, threading.Lock()
        self._known = self._empty = _Known([self._encoded(pa.array([""], pa.large_string()))])
        self._waiting: list[_Words] = []

    def encode(self, texts: Sequence[str]) -> Ragged:
        words, first_words = _cut(pa.array(texts, pa.large_string()))
        known = self._known
        found = known.index.find(words)
        missing = np.flatnonzero(found < 0)
        unknown = words.take(missing)
        distinct, which = np.unique(ValueIndex(unknown).firsts, return_inverse=True)
        if len(distinct) > _MOST_NEW_SHARE * len(words):
            return self._encode(texts)
        new = self._encoded(unknown.take(distinct))

        lengths = known.words.lengths[found]
        lengths[missing] = new.lengths[which]
        places = offsets_of(lengths)
        ids = np.empty(places[-1], np.int32)
        copy_runs(new.ids, offsets_of(new.lengths)[which], lengths[missing], ids, places[missing])
        lengths[missing] = 0
        copy_runs(known.words.ids, known.offsets[found], lengths, ids, places[:-1])
        self._remember(new)
        return ids, np.diff(places[first_words])

    def _encoded(self, words: pa.LargeStringArray) -> _Words:
        return _Words(words, *self._encode(words.to_pylist()))

    def _remember(self, new: _Words) -> None:
        is_short = np.diff(_offsets(new.texts)) <= _MAX_WORD_BYTES
        if not is_short.any():
            return
        short = _Words(new.texts.filter(is_short), new.ids[np.repeat(is_short, new.lengths)], new.lengths[is_short])
        with self._lock:
            self._waiting.append(short)
            if sum(len(part.texts) for part in self._waiting) * _INDEXED_PER_NEW_WORD < len(self._known.words.texts):
                return
            parts, self._waiting = [self._known.words, *self._waiting], []
            is_full = sum(_offsets(part.texts)[-1] for part in parts) > _MAX_BYTES
            self._known = self._empty if is_full else _Known(parts)


def _cut(texts: pa.LargeStringArray) -> tuple[pa.LargeStringArray, Indices]:
    """Return the words of all texts, and the offsets of each text's words among them."""
    data = texts.buffers()[2]
    cuts, first_words = allocate((data.size // 2 + len(texts) + 1,), np.int64), np.empty(len(texts) + 1, np.int64)
    count = cut_words(read_only(np.frombuffer(data, np.uint8)), read_only(_offsets(texts)), cuts, first_words)
    return pa.LargeStringArray.from_buffers(count, pa.py_buffer(cuts), data), first_words


def _offsets(texts: pa.LargeStringArray) -> Indices:
    return np.frombuffer(texts.buffers()[1], np.int64, len(texts) + 1, 8 * texts.offset)
