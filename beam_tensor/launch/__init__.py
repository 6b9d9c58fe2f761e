"""Running a job on a Beam runner."""

from beam_tensor import engine  # noqa: F401 (before Beam, whose import raises a false alarm that the engine drops)
