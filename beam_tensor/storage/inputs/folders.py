"""Folders whose writer left a record of which files are the data. Reading every file there would give wrong rows."""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence, Set

from beam_tensor.errors import TensorError
from beam_tensor.storage.outputs.folders import TEMPORARY, check_root, is_surely_a_shard
from beam_tensor.storage.outputs.formats import FORMATS
from beam_tensor.storage.outputs.manifest import MANIFEST, SHARD_NAME, read_manifest
from beam_tensor.storage.outputs.ownership import JOURNAL
from beam_tensor.storage.outputs.root_record import ROOT_RECORD
from beam_tensor.storage.store import Entry, Store

_HUGGING_FACE_CACHE = re.compile(r"cache-[0-9a-f]{16}.*\.arrow")


def check_plain_folder(store: Store, root: str, names: Set[str]) -> None:
    """Refuse a folder that is not one finished set of rows, given the relative paths of all the files below it."""
    for name in sorted(names):
        *folders, last = name.split("/")
        for depth, folder in enumerate(folders):
            place = "/".join([root, *folders[:depth]])
            if folder == "_temporary" and "/".join([*folders[:depth], "_SUCCESS"]) not in names:
                raise TensorError(
                    f"{place} has _temporary and no _SUCCESS, so its writer has not finished. "
                    "Wait for it, or remove _temporary."
                )
            if folder.startswith(("_", ".")):
                break
        if name == "dataset_dict.json":
            splits = sorted(posixpath.dirname(other) for other in names if other.endswith("/state.json"))
            raise TensorError(
                f"{root} holds the splits {', '.join(splits)}. Name the folder of one, or list the folders to mix."
            )
        visible = not any(folder.startswith(("_", ".")) for folder in folders)
        if visible and last.startswith(TEMPORARY) and "/".join([*folders, MANIFEST]) not in names:
            raise _unfinished("/".join([root, *folders]))
        if visible and last == ROOT_RECORD:
            check_root(store, "/".join([root, *folders]))


def recorded_files(store: Store, entries: Sequence[Entry], complete: bool) -> list[Entry]:
    """Drop the files that their folder's record disowns. If folders must be `complete`, none may be missing."""
    folders: dict[str, dict[str, Entry]] = defaultdict(dict)
    for entry in entries:
        folder, name = posixpath.split(entry.path)
        folders[folder][name] = entry
    kept: list[Entry] = []
    for folder, files in folders.items():
        if any(map(SHARD_NAME.match, files)):
            _check_output(store, folder, files, complete)
            files = {name: file for name, file in files.items() if not _is_companion(name)}
        elif any(name.endswith(".arrow") for name in files) and store.file(f"{folder}/dataset_info.json"):
            files = _saved_dataset(store, folder, files, complete)
        kept += files.values()
    return kept


def _is_companion(name: str) -> bool:
    """Tell whether a file is read as part of another, as Megatron's index is."""
    return bool(SHARD_NAME.match(name)) and not name.endswith(tuple(format.suffix for format in FORMATS.values()))


def _check_output(store: Store, folder: str, files: dict[str, Entry], complete: bool) -> None:
    if not store.file(f"{folder}/{MANIFEST}"):
        working = (f"{folder}/{TEMPORARY}", f"{folder}/{JOURNAL}")
        is_ours = complete and any(map(is_surely_a_shard, files))
        if is_ours or any(entry.path.startswith(working) for entry in store.walk(folder)):
            raise _unfinished(folder)
        return
    sizes = {file.name: file.bytes for shard in read_manifest(store, folder).shards for file in shard.files}
    for name in sorted({*filter(SHARD_NAME.match, files), *(sizes if complete else ())}):
        if name not in files or files[name].size != sizes.get(name):
            fault = "is missing, though it is in" if name not in files else "does not match"
            raise TensorError(f"{folder}/{name} {fault} {MANIFEST}. Run its job again with overwrite.")


def _unfinished(folder: str) -> TensorError:
    return TensorError(
        f"{folder} has no {MANIFEST}, so it is an unfinished output. Run its job again, "
        f"or, if these are copies of whole shards, read {folder}/part-*."
    )


def _saved_dataset(store: Store, folder: str, files: dict[str, Entry], complete: bool) -> dict[str, Entry]:
    """Hugging Face `datasets` leaves the results of `map`, and the shards of earlier saves, beside the data."""
    path = f"{folder}/state.json"
    if not store.file(path):
        return {name: file for name, file in files.items() if not _HUGGING_FACE_CACHE.fullmatch(name)}
    try:
        with store.open(path) as file:
            names = {record["filename"] for record in json.loads(file.read())["_data_files"]}
    except (ValueError, KeyError, TypeError) as error:
        raise TensorError(f"{path} does not list the data files. Save the data set again.") from error
    if complete and (missing := names - set(files)):
        raise TensorError(f"{folder}/{min(missing)} is missing, though it is in state.json. Save the data set again.")
    return {name: file for name, file in files.items() if name in names}
