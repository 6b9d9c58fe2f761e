"""What a plan depends on besides its steps and its input."""

from dataclasses import dataclass

from beam_tensor.arguments import check_count
from beam_tensor.chunks.cutting import Cut

DEFAULT_CHUNK_BYTES, DEFAULT_MAX_FANOUT = 32 << 20, 512


@dataclass(frozen=True)
class Settings:
    """The first three are the `--tensor` options of the same names."""

    chunk_bytes: int = DEFAULT_CHUNK_BYTES
    max_fanout: int = DEFAULT_MAX_FANOUT
    expected_bytes: int | None = None
    # Whether costly results are to be kept for later jobs.
    caches: bool = False
    # Goes into the key of every source of rows, and so into all keys after it.
    salt: str = ""

    def __post_init__(self) -> None:
        check_count("--tensor_chunk_bytes", self.chunk_bytes)
        check_count("--tensor_max_fanout", self.max_fanout, least=2)

    @property
    def cut(self) -> Cut:
        return Cut(self.chunk_bytes)

    @property
    def identity(self) -> tuple[object, ...]:
        """What a cache holds is the same with and without one, so `caches` is left out."""
        return self.chunk_bytes, self.max_fanout, self.expected_bytes, self.salt
