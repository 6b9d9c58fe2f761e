"""Naming files in the label of a step."""

import os

import xxhash

from beam_tensor.storage.inputs.listing import printable


def short_name(*paths: str) -> str:
    """Name paths in a label, where Beam takes a slash for nesting. The hash tells apart those that end alike."""
    return f"{printable(os.path.basename(paths[0]))} {xxhash.xxh32_hexdigest(repr(paths).encode())[:6]}"
