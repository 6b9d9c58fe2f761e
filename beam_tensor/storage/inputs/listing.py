"""Which files a path names, and the columns that their folders spell out."""

import posixpath
import re
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import unquote

import pyarrow as pa

from beam_tensor.errors import TensorError
from beam_tensor.storage.inputs.folders import check_plain_folder, recorded_files
from beam_tensor.storage.store import Entry, Store, explained

_SIDE_FILES = (".json", ".md", ".txt", ".crc", "_$folder$")
_WILDCARD = re.compile(r"[*?\[]")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


class Listed(NamedTuple):
    path: str
    size: int
    partition: tuple[tuple[str, str | None], ...]


def list_files(store: Store, paths: Sequence[str], format: str | None) -> list[Listed]:
    """Return the files that the given files, folders and globs name, each once, sorted by path."""
    found: dict[str, Listed] = {}
    for path in paths:
        with explained(f"list {path}", "Check the path and its permissions."):
            files = _list(store, path, format)
        if not files:
            raise TensorError(
                f"No data file matches {path}. Give a Parquet, Arrow or JSON Lines file, a folder of them, or a glob. "
                "To read the .json files in a folder, set `format` to jsonl."
            )
        found.update((file.path, file) for file in files)
    return sorted(found.values())


def root_of(path: str) -> str:
    """Return the folder above a glob's first wildcard, or a path without wildcards as it is."""
    wildcard = _WILDCARD.search(path)
    return posixpath.dirname(path[: wildcard.start()]) if wildcard else path


def is_hidden(relative_path: str) -> bool:
    *folders, name = relative_path.split("/")
    # A folder such as _source=web spells out a column.
    return name.startswith(("_", ".")) or any(
        folder.startswith(".") or (folder.startswith("_") and "=" not in folder) for folder in folders
    )


def partition_types(files: Sequence[Listed]) -> dict[str, pa.DataType]:
    """Return int64 for a key whose values all read back as written, so `007` stays text, and string for the rest."""
    types: dict[str, pa.DataType] = {}
    for key, value in (pair for file in files for pair in file.partition):
        is_integer = value is None or _INTEGER.fullmatch(value)
        types[key] = types.get(key, pa.int64()) if is_integer else pa.string()
    return types


def _list(store: Store, path: str, format: str | None) -> list[Listed]:
    # A name like x[1].parquet is a file or folder first, and a glob only if there is none.
    if file := store.file(path):
        return [Listed(file.path, file.size, ())]
    root, entries = path, store.walk(path)
    if is_glob := not entries and bool(_WILDCARD.search(path)):
        root, entries = root_of(path), store.glob(path)
    relative = {entry: entry.path[len(root) :].lstrip("/") for entry in entries}
    if not is_glob:
        check_plain_folder(root, set(relative.values()))
    wanted = (".json",) if format == "jsonl" or (is_glob and path.lower().endswith(".json")) else ()
    side_files = tuple(suffix for suffix in _SIDE_FILES if suffix not in wanted)
    data = [entry for entry, name in relative.items() if not is_hidden(name) and not name.lower().endswith(side_files)]
    return [_with_partition(entry, relative[entry]) for entry in recorded_files(store, data, not is_glob)]


def _with_partition(entry: Entry, relative_path: str) -> Listed:
    pairs = (folder.partition("=") for folder in relative_path.split("/")[:-1])
    partition = {
        unquote(key): None if value == _NULL_PARTITION else unquote(value) for key, is_, value in pairs if is_ and key
    }
    return Listed(entry.path, entry.size, tuple(partition.items()))
