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

# The arguments with which steps name an input of their own.
_SECOND_INPUTS = ("other", "against")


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
    _check_keys(call)
    with at(call.place):
        return Made(call, StepCall.of(step_class(call.name), **call.arguments))


def make_steps(calls: Sequence[Call]) -> list[Made]:
    return list(map(make, list(map(check_step, calls))))


def check_step(call: Call) -> Call:
    """Refuse a wrong name or key, without making the step."""
    if call.name not in STEPS:
        raise TensorError(f"{call.place}: there is no step {call.name!r}. {suggest(call.name, STEPS)}")
    _check_keys(call)
    return call


def _check_keys(call: Call) -> None:
    parameters = _parameters_of(call.name)
    for key in call.arguments:
        if key not in parameters:
            raise TensorError(f"{call.place}: {call.name} has no key {key!r}. {suggest(str(key), parameters)}")
    for key, parameter in parameters.items():
        if parameter.default is parameter.empty and key not in call.arguments:
            raise TensorError(f"{call.place}: {call.name} needs the key {key!r}.")


def describe_end(end: Made) -> dict[str, Any]:
    """The paths hold in any working folder. Replacing an output is asked for anew each time."""
    described = {{"n": "rows"}.get(key, key): value for key, value in end.arguments.items() if key != "overwrite"}
    return dict(_with_absolute_paths(described))


def describe_steps(steps: Sequence[Made]) -> list[dict[str, Any]]:
    def described(step: Made) -> dict[str, Any]:
        return {key: _with_absolute_paths(it) if key in _SECOND_INPUTS else it for key, it in step.arguments.items()}

    return [{step.call.name: described(step)} for step in steps]


def _with_absolute_paths(input: Any) -> Any:
    """An input is a path, a list of them, or a mapping with either as its `path`."""
    if isinstance(input, Mapping):
        return {key: _with_absolute_paths(value) if key == "path" else value for key, value in input.items()}
    return list(map(absolute, input)) if isinstance(input, list | tuple) else absolute(input)


@contextmanager
def at(place: str) -> Iterator[None]:
    try:
        yield
    except TensorError as error:
        raise TensorError(f"{place}: {error}") from error


def _parameters_of(key: str) -> Mapping[str, inspect.Parameter]:
    return parameters_of(step_class(key)).parameters
