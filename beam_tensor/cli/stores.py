"""What a path on the command line leads to."""

from beam_tensor.storage.outputs.folders import looks_like_data, output_folders
from beam_tensor.storage.outputs.manifest import MANIFEST
from beam_tensor.storage.store import Store, explained


def outputs_at(store: Store, path: str) -> list[str]:
    """Return the outputs that make up a folder. Any other path is an input, though it may hold names like ours."""
    with explained(f"list {path}", "Check the path and its permissions."):
        if store.file(f"{path}/{MANIFEST}"):
            return [path]
        files = store.walk(path)
    folders = output_folders(files)
    if not any(file.path.endswith(f"/{MANIFEST}") for file in files):
        return []
    inside = tuple(f"{folder}/" for folder in folders)
    outside = (file.path[len(path) + 1 :] for file in files if not file.path.startswith(inside))
    return [] if any(map(looks_like_data, outside)) else folders
