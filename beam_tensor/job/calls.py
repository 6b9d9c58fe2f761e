"""From a job's calls to steps, and back to what a job file would say of them."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from beam_tensor.errors import TensorError, suggest
from beam_tensor.job.catalog import step_class
from beam_tensor.job.file import Call
from beam_tensor.job.step_list import STEPS
from beam_tensor.plan.calls import StepCall, parameters_of
from beam_tensor.storage.store import absolute


class Made(NamedTuple):
    """A call of a job, and the step that was made from it."""

    call: Call
    step_call: StepCall

    @property
    def step(self) -> Any:
        return self.step_call.step

    @property
    def arguments(self) -> dict[str, Any]:
        """Those that the job gave, and those that the step drew."""
        parameters = _parameters_of(self.call.name)
        return {
            key: value
            for key, value in self.step_call.arguments.items()
            if key in self.call.arguments
            or (value is not None and key in parameters and parameters[key].default is None)
        }


def make(call: Call) -> Made:
    with at(call.place):
        parameters = _parameters_of(call.name)
        for key in call.arguments:
            if key not in parameters:
                raise TensorError(f"{call.name} has no key {key!r}. {suggest(str(key), parameters)}")
        for key, parameter in parameters.items():
            if parameter.default is parameter.empty and key not in call.arguments:
                raise TensorError(f"{call.name} needs the key {key!r}.")
        return Made(call, StepCall.of(step_class(call.name), **call.arguments))


def make_steps(calls: Sequence[Call]) -> list[Made]:
    for call in calls:
        if call.name not in STEPS:
            raise TensorError(f"{call.place}: there is no step {call.name!r}. {suggest(call.name, STEPS)}")
    return list(map(make, calls))


def describe_end(end: Made) -> dict[str, Any]:
    """The paths hold in any working folder. Replacing an output is asked for anew each time."""
    described = {{"n": "rows"}.get(key, key): value for key, value in end.arguments.items() if key != "overwrite"}
    if path := described.get("path"):
        described["path"] = list(map(absolute, path)) if isinstance(path, list | tuple) else absolute(path)
    return described


def describe_steps(steps: Sequence[Made]) -> list[dict[str, Any]]:
    return [{step.call.name: step.arguments} for step in steps]


@contextmanager
def at(place: str) -> Iterator[None]:
    try:
        yield
    except TensorError as error:
        raise TensorError(f"{place}: {error}") from error


def _parameters_of(key: str) -> Mapping[str, inspect.Parameter]:
    return parameters_of(step_class(key)).parameters
