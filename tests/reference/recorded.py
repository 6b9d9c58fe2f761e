"""Reading the recorded cases, and comparing with them bit for bit."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest


def cases(name, where=lambda case: True):
    """Parametrise a test's `case` with the cases of one file."""
    chosen = list(filter(where, json.loads((Path(__file__).parent / f"{name}.json").read_text())["cases"]))
    assert chosen
    return pytest.mark.parametrize("case", chosen, ids=[case["id"] for case in chosen])


def decode(tensor):
    dtype = np.dtype(tensor["dtype"])
    if dtype.kind == "f":
        bits = np.array([int(value, 16) for value in tensor["values"]], f"u{dtype.itemsize}")
        return bits.view(dtype).reshape(tensor["shape"])
    return np.array(tensor["values"], dtype).reshape(tensor["shape"])


def assert_recorded(array, tensor):
    is_text = array.dtype.kind == "U"
    assert ("string" if is_text else array.dtype.name, list(array.shape)) == (tensor["dtype"], tensor["shape"])
    flat = array.ravel()
    if "values" in tensor:
        assert _encode(flat) == tensor["values"]
        return
    assert _encode(flat[:8]) == tensor["head"]
    if is_text:
        data = b"".join(len(text).to_bytes(8, "little") + text for text in map(str.encode, flat.tolist()))
    else:
        data = flat.tobytes()
    assert hashlib.sha256(data).hexdigest() == tensor["sha256"]


def _encode(flat):
    if flat.dtype.kind == "f":
        return [f"{bits:0{2 * flat.itemsize}x}" for bits in flat.view(f"u{flat.itemsize}").tolist()]
    return flat.tolist()
