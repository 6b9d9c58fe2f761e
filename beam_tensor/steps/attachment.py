"""Bytes that a step needs on every worker, and that may be too many for a pipeline's graph."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from weakref import WeakValueDictionary

import zstandard

from beam_tensor.errors import TensorError

_in_this_process: "WeakValueDictionary[str, Attachment]" = WeakValueDictionary()


def packed_here(sha256: str) -> bytes | None:
    """Return the bytes of an attachment that is shared in this process."""
    return None if (found := _in_this_process.get(sha256)) is None else found.packed


# Where a staged attachment looks for its bytes before it tries the runner's files. A worker process adds its launcher.
sources: list[Callable[[str], bytes | None]] = [packed_here]


@dataclass(frozen=True)
class Attachment:
    """Travels inside its step, unless the runner stages `packed` as a file or its workers can ask the launcher."""

    sha256: str
    packed: bytes | None = field(compare=False, repr=False)

    @classmethod
    def of(cls, content: bytes) -> "Attachment":
        return cls(hashlib.sha256(content).hexdigest(), zstandard.compress(content))

    @property
    def file_name(self) -> str:
        return f"beam-tensor-{self.sha256}.zst"

    def staged(self) -> "Attachment":
        return replace(self, packed=None)

    def shared(self) -> "Attachment":
        """Let staged copies in this process find the bytes, for as long as the result is kept."""
        return self if self.packed is None else _in_this_process.setdefault(self.sha256, self)

    def read(self) -> bytes:
        if packed := self.packed or next(filter(None, (source(self.sha256) for source in sources)), None):
            return zstandard.decompress(packed)
        path = Path(os.environ.get("SEMI_PERSISTENT_DIRECTORY", "/tmp"), "staged", self.file_name)
        if not path.exists():
            raise TensorError(f"This worker lacks {path}, which the job staged. Start workers with Beam's entry point.")
        return zstandard.decompress(path.read_bytes())
