"""Naming files in the label of a step."""

import os
import re

import xxhash

from beam_tensor.storage.inputs.listing import printable


def short_name(*paths: str) -> str:
    """Name paths in a label, where Beam takes a slash for nesting. The hash tells apart those that end alike."""
    return f"{printable(os.path.basename(paths[0]))} {xxhash.xxh32_hexdigest(repr(paths).encode())[:6]}"


def without_hash(label: str) -> str:
    """A job needs none, since its inputs have names.

    >>> without_hash("ReadSequences(log f95f41, user)")
    'ReadSequences(log, user)'
    """
    return re.sub(r" [0-9a-f]{6}(?=[,)])", "", label, count=1)
