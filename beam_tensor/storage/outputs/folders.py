"""Finding the outputs below a folder, and telling whether they are finished. A job with splits writes one for each."""

import posixpath
from collections.abc import Iterable

from beam_tensor.errors import TensorError
from beam_tensor.storage.outputs.formats import RECORD_SUFFIXES, SUFFIXES
from beam_tensor.storage.outputs.manifest import MANIFEST, SHARD_NAME, Manifest, read_manifest
from beam_tensor.storage.outputs.ownership import JOURNAL
from beam_tensor.storage.outputs.root_record import FITTED, read_root_record
from beam_tensor.storage.store import Entry, ReadableStore, explained, is_hidden

# How the names of staged files start. The run follows.
TEMPORARY = "_beam-tensor-temp-"


def output_folders(files: Iterable[Entry]) -> list[str]:
    """Return the folders in which a job has written shards, whether or not it finished."""
    places = (posixpath.split(file.path) for file in files)
    return sorted(
        {
            folder
            for folder, name in places
            if name == MANIFEST
            or is_surely_a_shard(name)
            or name.startswith(JOURNAL)
            or (name.startswith(TEMPORARY) and not folder.endswith(f"/{FITTED}"))
        }
    )


def is_surely_a_shard(name: str) -> bool:
    """Other programs write part-00000000.jsonl too, so only a manifest makes such a file ours."""
    return SHARD_NAME.match(name) is not None and not name.endswith(RECORD_SUFFIXES)


def looks_like_data(relative_path: str) -> bool:
    """Tell whether a reader of a folder would take rows from this file, unlike a note or a marker."""
    name = posixpath.basename(relative_path).lower()
    return not is_hidden(relative_path) and (name.startswith("part-") or name.endswith(SUFFIXES))


def open_manifest(store: ReadableStore, folder: str) -> Manifest:
    """Return the manifest of a folder that a user takes for one output, or say what the folder is instead."""
    with explained(f"read {folder}", "Check the path and its permissions."):
        if not store.file(f"{folder}/{MANIFEST}"):
            if store.file(folder):
                raise TensorError(f"{folder} is a file. Give the folder that holds {MANIFEST}.")
            check_root(store, folder)
            if inner := [path for path in output_folders(store.walk(folder)) if path != folder]:
                inner.sort(key=lambda path: is_hidden(f"{path[len(folder) + 1 :]}/part"))
                names = ", ".join(posixpath.relpath(path, folder) for path in inner[:10])
                raise TensorError(f"{folder} has no {MANIFEST}, but holds outputs: {names}. Open one, as {inner[0]}.")
    return read_manifest(store, folder)


def check_root(store: ReadableStore, root: str) -> None:
    """Refuse a folder whose root record, if it has one, does not describe the finished outputs in it."""
    if (record := read_root_record(store, root)) is None:
        return
    if not record.finished:
        raise TensorError(f"{root} is unfinished: its job stopped while putting the outputs in place. Run it again.")
    for member in record.outputs:
        if (folder := member.below(root)) and read_manifest(store, folder).digest != member.digest:
            raise TensorError(f"{folder} was not written with the rest of {root}. Run the job again with overwrite.")
