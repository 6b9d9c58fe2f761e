"""Reading a finished output as batches of NumPy arrays. Nothing here imports Beam or Numba."""
