"""Checking outputs against their manifests, and against the record of the job that wrote them."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from beam_tensor.errors import TensorError
from beam_tensor.storage.outputs.folders import looks_like_data, output_folders
from beam_tensor.storage.outputs.manifest import MANIFEST, File, Manifest, checksum_of, digest_of, read_manifest
from beam_tensor.storage.outputs.root_record import FITTED, ROOT_RECORD, RootRecord, read_root_record
from beam_tensor.storage.store import Entry, Store, explained, is_hidden

_THREADS = 8


class Fault(NamedTuple):
    kind: str  # missing, extra, stray, unfinished, damaged or unreadable
    name: str
    reason: str


class Verdict(NamedTuple):
    folder: str
    manifest: Manifest | None
    faults: list[Fault]


def verify(store: Store, path: str) -> list[Verdict]:
    """Check every output at or below `path`, reading all of their bytes. A root has a verdict only if it has faults."""
    with explained(f"list {path}", "Check the path and its permissions."):
        files = store.walk(path)
    roots = sorted(posixpath.dirname(file.path) for file in files if file.path.endswith(f"/{ROOT_RECORD}"))
    folders = output_folders(files)
    if not folders and not roots:
        raise TensorError(f"There is no {MANIFEST} in or below {path}. Give the folder that a job wrote.")
    sizes = _sizes_by_folder(files, [*folders, *roots], path)
    verdicts = {folder: _verify_output(store, folder, sizes[folder]) for folder in folders}
    for root in roots:
        if faults := _verify_root(store, root, sizes[root], verdicts):
            own = verdicts.get(root, Verdict(root, None, []))
            verdicts[root] = own._replace(faults=own.faults + faults)
    return [verdicts[folder] for folder in sorted(verdicts)]


def _sizes_by_folder(files: Sequence[Entry], folders: Sequence[str], top: str) -> dict[str, dict[str, int]]:
    """Give each file to the nearest of `folders` above it."""
    sizes: dict[str, dict[str, int]] = {folder: {} for folder in folders}
    for file in files:
        folder = posixpath.dirname(file.path)
        while folder not in sizes and len(folder) > len(top):
            folder = posixpath.dirname(folder)
        sizes.get(folder, {})[file.path.removeprefix(f"{folder}/")] = file.size
    return sizes


def _verify_output(store: Store, folder: str, sizes: Mapping[str, int]) -> Verdict:
    if MANIFEST not in sizes:
        return Verdict(folder, None, [Fault("missing", MANIFEST, "so the output is unfinished")])
    try:
        manifest = read_manifest(store, folder)
    except TensorError as error:
        return Verdict(folder, None, [Fault("unreadable", MANIFEST, str(error))])
    faults = [] if _adds_up(manifest) else [Fault("damaged", MANIFEST, "its totals are not those of its shards")]
    listed: list[File] = [file for shard in manifest.shards for file in shard.files]
    if (inputs := manifest.inputs) and inputs.list:
        listed.append(File(name=inputs.list, bytes=sizes.get(inputs.list, 0), checksum=inputs.fingerprint))
    if ROOT_RECORD not in sizes:  # which otherwise lists these too, as it does for a split
        listed += [file for file in manifest.fitted if file.name.startswith(f"{FITTED}/")]
    faults += _check_files(store, folder, sizes, listed, "the manifest")
    extra = sorted(filter(looks_like_data, sizes.keys() - {file.name for file in listed}))
    faults += [Fault("extra", name, "the manifest does not list it") for name in extra]
    return Verdict(folder, manifest, faults)


def _adds_up(manifest: Manifest) -> bool:
    shards = manifest.shards
    totals = (digest_of(shards), sum(shard.rows for shard in shards), sum(shard.batches for shard in shards))
    return totals == (manifest.digest, manifest.rows, manifest.batches or 0)


def _verify_root(store: Store, root: str, sizes: Mapping[str, int], verdicts: Mapping[str, Verdict]) -> list[Fault]:
    try:
        record = read_root_record(store, root)
    except TensorError as error:
        return [Fault("unreadable", ROOT_RECORD, str(error))]
    if record is None or not record.finished:
        return [Fault("unfinished", ROOT_RECORD, "its job stopped while putting the outputs in place")]
    fitted = [file.model_copy(update={"name": f"{FITTED}/{file.name}"}) for file in record.fitted]
    extra = [] if root in verdicts else sorted(filter(looks_like_data, sizes))
    return [
        *_check_members(root, record, verdicts),
        *_check_files(store, root, sizes, fitted, ROOT_RECORD),
        *(Fault("extra", name, "it belongs to no output") for name in extra),
    ]


def _check_members(root: str, record: RootRecord, verdicts: Mapping[str, Verdict]) -> Iterator[Fault]:
    # Dead letters that lie elsewhere are left out: an output may be copied without them.
    members = {folder: member for member in record.members if (folder := member.below(root))}
    for folder, member in members.items():
        name = MANIFEST if folder == root else member.folder
        if folder not in verdicts:
            yield Fault("missing", name, f"{ROOT_RECORD} lists it")
        elif (manifest := verdicts[folder].manifest) and manifest.digest != member.digest:
            yield Fault("stray", name, f"another run wrote it than the one in {ROOT_RECORD}")
    for folder in verdicts:
        name = MANIFEST if folder == root else folder.removeprefix(f"{root}/")
        visible = folder == root or (folder != name and not is_hidden(f"{name}/part"))
        if visible and folder not in members:
            yield Fault("stray", name, f"{ROOT_RECORD} does not list it")


def _check_files(store: Store, folder: str, sizes: Mapping[str, int], files: list[File], lister: str) -> list[Fault]:
    with ThreadPoolExecutor(_THREADS) as pool:
        return list(filter(None, pool.map(partial(_check_file, store, folder, sizes, lister), files)))


def _check_file(store: Store, folder: str, sizes: Mapping[str, int], lister: str, file: File) -> Fault | None:
    if file.name not in sizes:
        return Fault("missing", file.name, f"{lister} lists it")
    if sizes[file.name] != file.bytes:
        return Fault("damaged", file.name, f"it has {sizes[file.name]:,} bytes, not {file.bytes:,}")
    try:
        checksum = checksum_of(store, f"{folder}/{file.name}")
    except OSError as error:
        return Fault("unreadable", file.name, str(error))
    return None if checksum == file.checksum else Fault("damaged", file.name, "its checksum differs")
