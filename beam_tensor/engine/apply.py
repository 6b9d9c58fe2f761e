"""The one DoFn that runs the package's functions on workers."""

import pickle
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import apache_beam as beam
from apache_beam.metrics import Metrics
from apache_beam.pvalue import TaggedOutput

from beam_tensor.chunks.tally import Tally
from beam_tensor.engine import coders  # noqa: F401 (registers the coder for Chunk)
from beam_tensor.errors import TensorError
from beam_tensor.plan.account import DeadLetter
from beam_tensor.storage.outputs.reporting import report_key
from beam_tensor.version import __version__

CONTROL, DEAD_LETTERS = "control", "dead_letters"


class Control(NamedTuple):
    """A small message that a function yields beside its rows. It comes out keyed and pickled, for `messages_in`."""

    message: Any
    key: int = 0


Keyed = tuple[int, bytes]
Group = tuple[int, Iterable[bytes]]


def messages_in(group: Group) -> list[Any]:
    return list(map(pickle.loads, group[1]))


def apply(function: Callable[..., Iterable[Any]], output_type: Any, *side_inputs: Any) -> beam.ParDo:
    """Like `FlatMap`, with a declared output type: without one, Beam pickles elements to measure them."""
    return beam.ParDo(Applying(function), *side_inputs).with_output_types(output_type)


class Applying(beam.DoFn):
    def __init__(self, function: Callable[..., Iterable[Any]]) -> None:
        self.function = function
        self._launcher_version = __version__

    def __dir__(self) -> list[str]:
        """Beam looks for state and timers in the signature of every method that is listed, ten times for each step."""
        return ["process"]

    def setup(self) -> None:
        if self._launcher_version != __version__:
            raise TensorError(
                f"This worker has beam_tensor {__version__}, but the job was built with {self._launcher_version}. "
                "Install the same version on both."
            )

    def process(self, element, *side_inputs):  # type: ignore[no-untyped-def]  # Beam reads annotations as type hints
        for output in self.function(element, *side_inputs):
            if isinstance(output, Control):
                yield TaggedOutput(CONTROL, (output.key, pickle.dumps(output.message)))
            elif isinstance(output, DeadLetter):
                yield TaggedOutput(DEAD_LETTERS, output.table)
            else:
                yield output


def count_in_metrics(tally: Tally) -> None:
    """Mirror the counts that have just been made in Beam's counters, to watch a job by. The report never reads them."""
    for count, number in tally.items():
        if count.step is None and (key := report_key(count)):
            Metrics.counter("beam_tensor", key).inc(number)
