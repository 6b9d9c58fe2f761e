"""Telling a .json file of rows from the settings and summaries that lie beside data, which are skipped."""

import json
from collections.abc import Sequence, Set

from beam_tensor.errors import TensorError
from beam_tensor.storage.inputs.formats import reading
from beam_tensor.storage.inputs.listing import printable
from beam_tensor.storage.store import Entry, Store

# Some writers leave one beside each of many shards, and rows would be in the largest.
_MAX_FILES = 16
_PEEK_BYTES = 1 << 20


def check_side_files(store: Store, skipped: Sequence[Entry], columns: Set[str], has_others: bool) -> None:
    """Refuse a file that starts with a row. `has_others` says that the data may have more columns than those given."""
    for file in sorted(skipped, key=lambda file: (-file.size, file.path))[:_MAX_FILES]:
        with reading(file.path), store.open(file.path) as source:
            keys = _first_keys(source.read(_PEEK_BYTES))
        if 2 * len(keys & columns) > len(columns if has_others else keys | columns):
            raise TensorError(
                f"{printable(file.path)} has the keys of the data beside it, but .json files in a folder are not read. "
                "To read it, add its path to a list of paths. To leave it out, narrow the input with a glob."
            )


def _first_keys(head: bytes) -> set[str]:
    try:
        first, _ = json.JSONDecoder().raw_decode(head.decode("utf-8-sig", errors="replace").lstrip("[ \t\r\n"))
    except (ValueError, RecursionError):
        return set()
    return set(first) if isinstance(first, dict) else set()
