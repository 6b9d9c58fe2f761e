"""Keys: hashes that name a piece of work, and are the same in every process."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from beam_tensor.storage.store import is_url
from beam_tensor.streams import Stream


def key_of(*parts: Any) -> str:
    """
    >>> key_of({"size": 32}) == key_of({"size": np.int64(32)}) != key_of({"size": "32"})
    True
    """
    return xxhash.xxh3_128_hexdigest(ascii(_spelt_out(parts)).encode())


def last_change(path: str) -> tuple[int, int] | None:
    """Return what tells a local file from one that was rewritten with the same size and modification time.

    No program can set the time of a file's last status change. An object store's stamp follows the content already.
    """
    if is_url(path):
        return None
    status = os.stat(path)
    return status.st_ctime_ns, status.st_ino


def _spelt_out(value: Any) -> Any:
    """Replace the values whose `repr` is shortened, or holds an address."""
    match value:
        case str() | int() | None:
            return value
        case Stream():
            return _spelt_out(value.describe())
        case np.generic() | np.ndarray():
            return _spelt_out(value.tolist())
        case pa.Schema():
            return value.serialize().to_pybytes()
        case Mapping():
            return {"mapping": [_spelt_out(item) for item in value.items()]}
        case list() | tuple():
            return list(map(_spelt_out, value))
        case os.PathLike():
            return os.fspath(value)
    return value
