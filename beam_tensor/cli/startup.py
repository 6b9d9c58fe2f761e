"""Shortening the command's start, most of which is imports. These settings affect the whole process."""

import gc
import sys
from importlib.abc import MetaPathFinder

# Beam, pyarrow and Numba import these if they are installed, which takes a second, for nothing that a command uses.
_UNUSED = ("pandas", "scipy")


def speed_up_imports() -> None:
    sys.meta_path.insert(0, _HideUnused())
    # Imports make many objects that live on, and the collector would walk them again and again.
    gc.set_threshold(50_000)


class _HideUnused(MetaPathFinder):
    def find_spec(self, fullname: str, path: object, target: object = None) -> None:
        if fullname in _UNUSED:
            raise ModuleNotFoundError(f"The beam-tensor command does not load {fullname}", name=fullname)
