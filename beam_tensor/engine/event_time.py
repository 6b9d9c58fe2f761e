"""Rows keep their event time, window and pane while they travel in chunks.

A chunk holds rows of one window and one pane. As an element it has the time of its earliest row, which holds the
watermark back, and `Chunk.times` has the time of each. Whatever leaves a chunk gets its own time again.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import repeat
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.utils import windowed_value

from beam_tensor.arrow.ragged import Indices
from beam_tensor.arrow.records import rough_bytes
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.engine.apply import Applying

# Values, each with its time in microseconds. None keeps the time of the element that it was made from.
Timed = Iterable[tuple[Any, int | None]]

# Asking for the window makes Beam pass an element of several windows once for each.
_WINDOW, _ELEMENT = beam.DoFn.WindowParam, beam.DoFn.WindowedValueParam


def gather(convert: Callable[[list[Any], Indices | None], Iterable[Chunk]], most_bytes: int) -> beam.ParDo:
    """Turn rows into chunks. `convert` gets some rows with their times, or with None if those are all the same."""
    return beam.ParDo(_Gathering(convert, most_bytes)).with_output_types(Chunk)


def timed(function: Callable[[Any], Timed], output_type: Any) -> beam.ParDo:
    """Like `apply`, for a function that says when each of its results happened."""
    return beam.ParDo(_Timing(function)).with_output_types(output_type)


def row_by_row(function: Callable[[Chunk], Iterable[Any]], output_type: Any) -> beam.ParDo:
    """Like `apply`, for a function that yields one element for each row of a chunk."""
    return timed(partial(_with_times, function), output_type)


def _with_times(function: Callable[[Chunk], Iterable[Any]], chunk: Chunk) -> Timed:
    return zip(function(chunk), repeat(None) if chunk.times is None else chunk.times.tolist(), strict=False)


class _Timing(Applying):
    def process(self, element, window=_WINDOW, given=_ELEMENT):  # type: ignore[no-untyped-def]
        # Beam would assign a `TimestampedValue` to windows anew, and forget its pane.
        create, windows, pane = windowed_value.create, (window,), given.pane_info
        for value, time in self.function(element):
            yield value if time is None else create(value, time, windows, pane)


class _Gathering(Applying):
    """Rows wait until they are many or their bundle ends, and so never for longer than the runner allows."""

    def __init__(self, convert: Callable[..., Iterable[Chunk]], most_bytes: int) -> None:
        super().__init__(convert)
        self._most_bytes = most_bytes

    def start_bundle(self) -> None:
        self._panes: dict[Any, tuple[list[Any], list[int]]] = defaultdict(lambda: ([], []))
        self._bytes, self._window, self._pane = 0, None, None

    def process(self, element, window=_WINDOW, given=_ELEMENT):  # type: ignore[no-untyped-def]
        # Comparing is much quicker than hashing, and a row is usually in the pane of the one before.
        if given.pane_info is not self._pane or window != self._window:
            self._window, self._pane = window, given.pane_info
            self._rows, self._times = self._panes[window, given.pane_info]
        self._rows.append(element)
        self._times.append(given.timestamp_micros)
        self._bytes += rough_bytes(element)
        return self.finish_bundle() if self._bytes >= self._most_bytes else None

    def finish_bundle(self):  # type: ignore[no-untyped-def]
        return self._chunks(self._take_panes())

    def _take_panes(self) -> dict[Any, tuple[list[Any], list[int]]]:
        panes = self._panes
        self.start_bundle()
        return panes

    def _chunks(self, panes: dict[Any, tuple[list[Any], list[int]]]) -> Iterator[Any]:
        for (window, pane), (rows, times) in panes.items():
            earliest = min(times)
            for chunk in self.function(rows, None if earliest == max(times) else np.array(times, np.int64)):
                yield windowed_value.create(chunk, earliest, (window,), pane)
