"""Bytes that a step needs on every worker, and that may be too many for a pipeline's graph."""

import hashlib
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from weakref import WeakValueDictionary

import zstandard

from beam_tensor.errors import TensorError

_in_this_process: "WeakValueDictionary[str, Attachment]" = WeakValueDictionary()


@dataclass(frozen=True)
class Attachment:
    """Travels inside its step, unless the runner stages `packed` as a file or has its workers in this process."""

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
        if (packed := self.packed or _in_this_process.get(self.sha256, self).packed) is not None:
            return zstandard.decompress(packed)
        path = Path(os.environ.get("SEMI_PERSISTENT_DIRECTORY", "/tmp"), "staged", self.file_name)
        if not path.exists():
            raise TensorError(f"This worker lacks {path}, which the job staged. Start workers with Beam's entry point.")
        return zstandard.decompress(path.read_bytes())
