"""Which files a path names."""

import glob
import os
import posixpath
import re
import stat
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from beam_tensor.errors import TensorError
from beam_tensor.storage.inputs.folders import check_plain_folder, recorded_files
from beam_tensor.storage.inputs.table_logs import logged_files
from beam_tensor.storage.store import Entry, Store, explained, is_hidden, is_url

_SIDE_FILES = (".json", ".md", ".txt", ".crc", "_$folder$")
# Those that are data after all, in some formats.
_DATA_FILES = {"jsonl": (".json",), "json": (".json",), "text": (".txt",), "documents": (".json", ".md", ".txt")}
_WILDCARD = re.compile(r"[*?\[]")
# Beam's own writers keep unfinished files in such folders, and leave them there when their job dies.
_BEAM_TEMPORARY = re.compile(r"(?:^|/)beam-temp-[^/]*/")


class Listed(NamedTuple):
    path: str
    size: int
    relative: str  # the part below the folder that was given, or below a glob's root


class Listing(NamedTuple):
    files: list[Listed]
    by_path: dict[str, list[Listed]]  # what each of the given paths names
    skipped_json: list[Entry]


def list_files(store: Store, paths: Sequence[str], format: str | None) -> list[Listed]:
    """Return the files that the given files, folders and globs name, each once, sorted by path."""
    return list_input(store, paths, format).files


def list_input(store: Store, paths: Sequence[str], format: str | None) -> Listing:
    found, by_path, skipped = dict[str, Listed](), {}, set[Entry]()
    for path in paths:
        with explained(f"list {printable(path)}", "Check the path and its permissions."):
            files, json_files = _list(store, path, format)
        if not files:
            raise _nothing_to_read(path)
        by_path[path] = files
        skipped.update(json_files)
        found.update((file.path, file) for file in files)
    files = sorted(found.values())
    files = files if is_url(paths[0]) else _without_aliases(files)
    return Listing(files, by_path, [entry for entry in skipped if entry.path not in found])


def root_of(path: str) -> str:
    """Return the folder above a glob's first wildcard, or a path without wildcards as it is.

    A local folder that exists is a name and no pattern, since it may be the working folder, which nobody typed.
    """
    for wildcard in _WILDCARD.finditer(path):
        end = path.find("/", wildcard.start())
        if is_url(path) or not os.path.isdir(path if end < 0 else path[:end]):
            return posixpath.dirname(path[: wildcard.start()])
    return path


def printable(path: str) -> str:
    r"""Spell out the bytes of a name that are not UTF-8, which neither Beam nor Arrow can carry.

    >>> print(printable("caf\udce9"))
    caf\xe9
    """
    return path.encode(errors="surrogateescape").decode(errors="backslashreplace")


def _nothing_to_read(path: str) -> TensorError:
    if not is_url(path) and root_of(path) == path and not os.path.exists(path):
        return TensorError(f"There is no file or folder {printable(path)}. Check the path.")
    return TensorError(
        f"No data file matches {printable(path)}. Check the path, which must be a data file, a folder of them, or a "
        "glob. To read the .json files in a folder, set `format` to jsonl or json. For .txt files, set it to text or "
        "documents."
    )


def _list(store: Store, path: str, format: str | None) -> tuple[list[Listed], list[Entry]]:
    """Return the data files, and the .json files that were left out."""
    # A name like x[1].parquet is a file or folder first, and a glob only if there is none.
    if file := store.file(path):
        return [Listed(file.path, file.size, "")], []
    root, entries = path, store.walk(path)
    if is_glob := not entries and root_of(path) != path:
        root = root_of(path)
        entries = store.glob(glob.escape(root) + path[len(root) :])
    relative = {entry: entry.path[len(root) :].lstrip("/") for entry in entries}
    names = None if is_glob else set(relative.values())
    asked_for = (path.lower()[path.rfind(".") :] if is_glob else "", *_DATA_FILES.get(format or "", ()))
    side_files = tuple(suffix for suffix in _SIDE_FILES if suffix not in asked_for)
    visible = {entry: name.lower() for entry, name in relative.items() if not is_hidden(name)}
    visible = {entry: name for entry, name in visible.items() if not _BEAM_TEMPORARY.search(name)}
    data = [entry for entry, name in visible.items() if not name.endswith(side_files)]
    skipped = [entry for entry, name in visible.items() if name.endswith(".json") and ".json" in side_files]
    data = logged_files(store, root, names, data)
    if names is not None:
        check_plain_folder(store, root, names)
    return [Listed(*entry, relative[entry]) for entry in recorded_files(store, data, not is_glob)], skipped


def _without_aliases(files: list[Listed]) -> list[Listed]:
    """Keep one name for each local file, the one with the fewest links. Links to a file outside the input all count."""
    real_folder = cache(os.path.realpath)
    places = {
        file: os.path.join(real_folder(os.path.dirname(file.path)), os.path.basename(file.path)) for file in files
    }
    inside, names = set(places.values()), defaultdict(list)
    for file, place in places.items():
        if not file.size and os.path.exists(place) and not stat.S_ISREG(os.stat(place).st_mode):
            raise TensorError(
                f"{printable(file.path)} is a pipe or a device, but input is read twice. Save it to a file."
            )
        target = os.path.realpath(place) if os.path.islink(place) else place
        names[target if target in inside else place].append(file)
    return sorted(min(same, key=_links) if len(same) > 1 else same[0] for same in names.values())


def _links(file: Listed) -> int:
    parts = file.path.split("/")
    return sum(os.path.islink("/".join(parts[:end])) for end in range(2, len(parts) + 1))
