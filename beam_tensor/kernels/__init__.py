"""Serial Numba loops on flat buffers. They check nothing: callers validate and allocate."""
