"""Streams as job files and manifests write them."""

import inspect
from collections.abc import Mapping
from typing import Any

from beam_tensor.errors import suggest
from beam_tensor.streams.arguments import INT64_MAX, integer
from beam_tensor.streams.paddle import Paddle, PaddleMinstd, PaddleOp
from beam_tensor.streams.stream import Stream
from beam_tensor.streams.tensorflow import TensorFlow
from beam_tensor.streams.torch import Torch

_STREAMS: dict[str, type[Stream]] = {kind.name: kind for kind in (TensorFlow, PaddleMinstd, PaddleOp, Paddle, Torch)}


def from_description(description: Mapping[str, Any]) -> Stream:
    """Build a stream from its name and arguments, or from what `Stream.describe` returned.

    >>> from_description({"stream": "tensorflow", "seed": 1, "seed2": 2})
    TensorFlow(seed=1, seed2=2)
    """
    arguments = dict(description)
    name = str(arguments.pop("stream", ""))
    position = integer("position", arguments.pop("position", 0), 0, INT64_MAX)
    if name not in _STREAMS:
        problem = f"there is no stream {name!r}" if name else "the key 'stream' is missing"
        raise ValueError(f"{problem}. {suggest(name, _STREAMS)}")
    parameters = inspect.signature(_STREAMS[name]).parameters
    for key in arguments:
        if key not in parameters:
            raise ValueError(f"stream {name!r} takes no {key!r}. {suggest(str(key), parameters)}")
    for key, parameter in parameters.items():
        if key not in arguments and parameter.default is parameter.empty:
            raise ValueError(f"stream {name!r} needs a value for {key!r}")
    if isinstance(arguments.get("release"), float):  # as YAML reads `release: 2.6`
        arguments["release"] = str(arguments["release"])
    stream = _STREAMS[name](**arguments)
    if position:
        stream._skip(position)
    return stream
