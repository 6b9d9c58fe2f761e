"""The one place where compile options are set."""

import pickle
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

# Workers run bundles as threads of one process, so kernels release the GIL and stay serial: Numba's own thread
# pools abort when two threads enter. No fastmath: a fused multiply-add would change seeded values.
# The NumPy error model drops the division-by-zero branch, which would keep loops from vectorising.
_OPTIONS = {"nogil": True, "error_model": "numpy"}
_CUT_OFF = (EOFError, pickle.UnpicklingError)


def kernel(function: Function) -> Function:
    """Compile a loop on first use, cached on disk where a folder is writable.

    The cache watches only the kernel's own file, so keep everything that it calls in that file.
    """
    dispatcher = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # a read-only install with no home folder
        dispatcher._cache = _MachineCodeCache(function)
    return cast(Function, dispatcher)


def inline(function: Function) -> Function:
    """Compile a helper into the kernels that call it."""
    return cast(Function, numba.njit(forceinline=True, **_OPTIONS)(function))


class _MachineCodeCache(FunctionCache):
    """What `cache=True` sets up, with two changes for which Numba has no public setting.

    `cache=True` loads the whole compiler before it looks at the disk, though machine code needs only the runtime. That
    adds 0.25 s to every process, or a sixth to a small job. And it raises on a cut-off file or a full disk.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        try:
            return self._load_overload(sig, target_context)
        except (OSError, *_CUT_OFF):
            return None  # so the kernel is compiled, and saved over the damaged file

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            try:
                super().save_overload(sig, data)
            except _CUT_OFF:  # it is the index that is damaged
                self.flush()
                super().save_overload(sig, data)
