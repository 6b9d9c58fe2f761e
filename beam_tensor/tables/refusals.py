"""What an operator or a stream refuses, as a mistake in a step's arguments."""

from collections.abc import Iterator
from contextlib import contextmanager

from beam_tensor.errors import TensorError


@contextmanager
def refusing(step: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        message = str(error)
        raise TensorError(f"{step}: {message}{'' if message.endswith(('.', '?')) else '.'}") from error
