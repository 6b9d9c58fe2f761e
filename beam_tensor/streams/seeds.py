"""Integer seeds: checking them, drawing them, and turning them into unrelated keys."""

import hashlib
import secrets

from beam_tensor.streams.arguments import integer

# Many JSON readers hold numbers as float64, so the seeds that we make up fit one.
_SEED_BITS = 53


def resolve_seed(seed: int | None) -> int:
    """Return an integer seed of any size or sign as a Python `int`. For `None`, draw one from the system.

    >>> resolve_seed(7)
    7
    """
    return secrets.randbits(_SEED_BITS) if seed is None else integer("seed", seed)


def derive_seed(seed: int, label: str) -> int:
    """Return a seed that is unrelated to `seed` and to that of any other label.

    >>> derive_seed(7, "weights") == derive_seed(7, "bias")
    False
    """
    return seed_key(seed, f"label {label}") >> (64 - _SEED_BITS)


def seed_key(seed: int, purpose: str) -> int:
    """Hash a seed into the 64-bit key of one purpose, so that neighbouring seeds share nothing."""
    text = f"{integer('seed', seed)} {purpose}"
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "little")
