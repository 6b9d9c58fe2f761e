"""A step's seed, settled while the pipeline is built."""

import logging
from typing import Any

from beam_tensor.errors import TensorError
from beam_tensor.streams.seeds import resolve_seed

_LOGGER = logging.getLogger("beam_tensor")


class Seed:
    def __init__(self, step: str, seed: Any) -> None:
        self._step = step
        try:
            self.value = resolve_seed(seed)
        except (TypeError, ValueError) as error:
            raise TensorError(f"{step}: {error}.") from error
        if seed is None:
            _LOGGER.info("%s drew the seed %d. Pass it as `seed` to get the same output again.", step, self.value)

    def __str__(self) -> str:
        return str(self.value)

    def record(self, **details: Any) -> dict[str, Any]:
        """Return the entry for the manifest's seeds."""
        return {"step": self._step, **details, "seed": self.value}
