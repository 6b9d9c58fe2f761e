"""Giving freed memory back to the system."""

import pyarrow as pa

# Below this, the pages are better kept for the next chunk.
_LARGE_BYTES = 32 << 20


def release_freed(size: int) -> None:
    """Call this around work on a table of `size` bytes.

    Allocators keep freed pages for a while, and cannot reuse them for blocks of other sizes or on other threads. The
    copies of one large table would otherwise add up.
    """
    if size > _LARGE_BYTES:
        pa.default_memory_pool().release_unused()
        pa.system_memory_pool().release_unused()  # which NumPy uses
