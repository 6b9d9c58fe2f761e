"""The one place where compile options are set."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Workers run bundles as threads of one process, so kernels release the GIL and stay serial: Numba's own thread
# pools abort when two threads enter. No fastmath: a fused multiply-add would change seeded values.
# The NumPy error model drops the division-by-zero branch, which would keep loops from vectorising.
_OPTIONS = {"nogil": True, "error_model": "numpy"}


def kernel(function: Function) -> Function:
    """Compile a loop on first use, cached on disk where a folder is writable.

    The cache watches only the kernel's own file, so keep everything that it calls in that file.
    """
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # a read-only install with no home folder
        return cast(Function, numba.njit(**_OPTIONS)(function))


def inline(function: Function) -> Function:
    """Compile a helper into the kernels that call it."""
    return cast(Function, numba.njit(forceinline=True, **_OPTIONS)(function))
