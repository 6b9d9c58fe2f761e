"""Ragged sequences to training-ready tensors, on Apache Beam.

The names here, `beam_tensor.ops` and `beam_tensor.streams` are the public interface. Each is imported on first use, so
that reading an output loads neither Beam nor Numba.
"""

import importlib
from typing import Any

from beam_tensor.transforms import TRANSFORMS
from beam_tensor.version import __version__ as __version__

_MODULES = {name: f"transforms.{module}" for module, name in TRANSFORMS.items()} | {
    "Chunk": "chunks.chunk",
    "TensorError": "errors",
    "head": "cli.head",
    "load_transform": "serving.transform",
    "make_pipeline": "launch.runners",
    "open_dataset": "storage.loader.dataset",
    "pipeline_options": "launch.runners",
    "preview": "cli.preview",
    "run": "launch.run",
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
