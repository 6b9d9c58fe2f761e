"""The one thing that is bound after it is built: the grain of a cut.

`Batch(32)` that is piped by itself comes after the step that cuts its chunks is in the pipeline. That step's function
reads its cut when the job runs, so the later step can still refine it.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from beam_tensor.chunks.cutting import Cut


class LateCut:
    def __init__(self, cut: Cut, upstream: "LateCut | None" = None) -> None:
        """`upstream` is the cut of the stage's input, if the stage keeps the edges of its chunks."""
        self.cut, self._upstream = cut, upstream

    def __reduce__(self) -> tuple[Any, ...]:
        return LateCut, (self.cut,)

    @property
    def origin(self) -> Cut:
        """The cut that first made the chunks."""
        return self.cut if self._upstream is None else self._upstream.origin

    def refine(self, wanted: Cut) -> None:
        self.cut = self.cut.refined(wanted.grain, wanted.row_bytes)
        if self._upstream is not None:
            self._upstream.refine(wanted)

    def bind(self, function: Callable[..., Any], *arguments: Any) -> Callable[..., Iterable[Any]]:
        """Like `partial`, with the cut as it finally is after the arguments."""
        return partial(self._call, partial(function, *arguments))

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return function(self.cut, *arguments)
