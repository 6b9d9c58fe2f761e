"""Ragged sequences to training-ready tensors, on Apache Beam.

The names here, `beam_tensor.ops` and `beam_tensor.streams` are the public interface. Each is imported on first use, so
that reading an output loads neither Beam nor Numba.
"""

import importlib
from typing import TYPE_CHECKING, Any

from beam_tensor.version import __version__ as __version__

if TYPE_CHECKING:
    from beam_tensor import ops as ops
    from beam_tensor import streams as streams
    from beam_tensor.errors import TensorError as TensorError
    from beam_tensor.tables.chunk import Chunk as Chunk
    from beam_tensor.transforms.batch import Batch as Batch
    from beam_tensor.transforms.number import Number as Number
    from beam_tensor.transforms.pad import Pad as Pad
    from beam_tensor.transforms.read import ReadSequences as ReadSequences
    from beam_tensor.transforms.shuffle import Shuffle as Shuffle
    from beam_tensor.transforms.write import WriteTensors as WriteTensors

_MODULES = {
    "Batch": "transforms.batch",
    "Chunk": "tables.chunk",
    "Number": "transforms.number",
    "Pad": "transforms.pad",
    "ReadSequences": "transforms.read",
    "Shuffle": "transforms.shuffle",
    "TensorError": "errors",
    "WriteTensors": "transforms.write",
}

__all__ = [*_MODULES, "ops", "streams"]


def __getattr__(name: str) -> Any:
    if name in ("ops", "streams"):
        return importlib.import_module(f"{__name__}.{name}")
    if name in _MODULES:
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, "__version__"])
