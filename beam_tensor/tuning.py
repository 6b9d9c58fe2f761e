"""Settings for a process that runs jobs and nothing else. They are made before the libraries are imported."""

import ctypes
import gc
import os
import sys
from importlib.abc import MetaPathFinder

from beam_tensor import machine

# Beam, pyarrow and Numba import these if they can, which takes over a second, for nothing that a job uses.
_UNUSED = ("pandas", "scipy", "bson", "apache_beam.io.gcp.bigquery")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def tune_process() -> None:
    sys.meta_path.insert(0, _HideUnused())
    # Imports make many objects that live on, and the collector would walk them again and again.
    gc.set_threshold(1_000_000)
    _keep_freed_memory()
    # NumPy and Arrow would start a thread for each of the host's cores. Nothing here multiplies matrices.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("OMP_NUM_THREADS", str(machine.cores()))
    if machine.ulimits():
        # Arrow's own allocator reserves a gigabyte at a time, which these limits count as used.
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")


def _keep_freed_memory() -> None:
    """glibc would give a chunk's temporary arrays back to the kernel, and fault their pages in again for the next."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 64 << 20)


class _HideUnused(MetaPathFinder):
    def find_spec(self, fullname: str, path: object, target: object = None) -> None:
        if fullname in _UNUSED:
            raise ModuleNotFoundError(f"The beam-tensor command does not load {fullname}", name=fullname)
