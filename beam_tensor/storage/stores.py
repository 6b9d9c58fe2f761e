"""Chooses the store that holds a path. Local paths load neither Beam nor a cloud client."""

from collections.abc import Sequence

from beam_tensor.errors import TensorError
from beam_tensor.storage.store import LocalStore, ReadableStore, Store, is_url


def store_for(paths: str | Sequence[str]) -> Store:
    """Return the store with which a job reads or writes these paths."""
    paths = [paths] if isinstance(paths, str) else paths
    kinds = {f"{path.partition('://')[0]}:// URLs" if is_url(path) else "Local paths" for path in paths}
    if len(kinds) > 1:
        names = " and ".join(sorted(kinds))
        raise TensorError(f"{names} cannot be read together. Read each kind, and join them with Concat.")
    if not any(map(is_url, paths)):
        return LocalStore()
    if paths[0].startswith("s3://"):
        from beam_tensor.storage.url_store import UrlStore

        return UrlStore()
    from beam_tensor.storage.beam_store import BeamStore

    return BeamStore()


def store_without_beam(path: str) -> ReadableStore:
    """Return a store for a trainer or a server, which reads any URL without importing Beam."""
    if not is_url(path):
        return LocalStore()
    from beam_tensor.storage.url_store import UrlStore

    return UrlStore()
