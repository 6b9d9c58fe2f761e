"""Chooses the store that holds a path."""

from collections.abc import Sequence

from beam_tensor.errors import TensorError
from beam_tensor.storage.store import LocalStore, Store, is_url


def store_for(paths: str | Sequence[str]) -> Store:
    """Return the store of these paths. Local paths load neither Beam nor a cloud client."""
    remote = {is_url(path) for path in ([paths] if isinstance(paths, str) else paths)}
    if len(remote) > 1:
        raise TensorError("Local paths and URLs cannot be read together. Read each kind, and join them with Concat.")
    if True not in remote:
        return LocalStore()
    from beam_tensor.storage.beam_store import BeamStore

    return BeamStore()
