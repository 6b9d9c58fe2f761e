"""The versions of the software that an output's rows may depend on."""

import platform
from contextlib import suppress
from importlib import metadata

from beam_tensor.version import __version__

_LIBRARIES = ("apache-beam", "pyarrow", "numpy", "numba", "duckdb", "tokenizers", "jinja2")


def versions() -> dict[str, str]:
    found = {"beam-tensor": __version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found
