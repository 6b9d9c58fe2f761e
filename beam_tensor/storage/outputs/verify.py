"""Checking outputs against their manifests."""

import posixpath
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from beam_tensor.errors import TensorError
from beam_tensor.storage.outputs.folders import looks_like_data, output_folders
from beam_tensor.storage.outputs.manifest import MANIFEST, Manifest, Shard, checksum_of, digest_of, read_manifest
from beam_tensor.storage.store import Entry, Store, explained

_THREADS = 8


class Fault(NamedTuple):
    kind: str  # missing, extra, damaged or unreadable
    name: str
    reason: str


class Verdict(NamedTuple):
    folder: str
    manifest: Manifest | None
    faults: list[Fault]


def verify(store: Store, path: str) -> list[Verdict]:
    """Check every output at or below `path`, reading all of their bytes."""
    with explained(f"list {path}", "Check the path and its permissions."):
        files = store.walk(path)
    if not (folders := output_folders(files)):
        raise TensorError(f"There is no {MANIFEST} in or below {path}. Give the folder that a job wrote.")
    own: dict[str, list[Entry]] = {folder: [] for folder in folders}
    for file in files:
        folder = posixpath.dirname(file.path)
        while folder not in own and len(folder) > len(path):
            folder = posixpath.dirname(folder)
        own.get(folder, []).append(file)
    return [_verify_one(store, folder, own[folder]) for folder in folders]


def _verify_one(store: Store, folder: str, files: Sequence[Entry]) -> Verdict:
    sizes = {file.path.removeprefix(f"{folder}/"): file.size for file in files}
    if MANIFEST not in sizes:
        return Verdict(folder, None, [Fault("missing", MANIFEST, "so the output is unfinished")])
    try:
        manifest = read_manifest(store, folder)
    except TensorError as error:
        return Verdict(folder, None, [Fault("unreadable", MANIFEST, str(error))])
    faults = [] if _adds_up(manifest) else [Fault("damaged", MANIFEST, "its totals are not those of its shards")]
    with ThreadPoolExecutor(_THREADS) as pool:
        faults += filter(None, pool.map(partial(_check_shard, store, folder, sizes), manifest.shards))
    extra = sorted(filter(looks_like_data, sizes.keys() - {shard.name for shard in manifest.shards}))
    faults += [Fault("extra", name, "the manifest does not list it") for name in extra]
    return Verdict(folder, manifest, faults)


def _adds_up(manifest: Manifest) -> bool:
    shards = manifest.shards
    totals = (digest_of(shards), sum(shard.rows for shard in shards), sum(shard.batches for shard in shards))
    return totals == (manifest.digest, manifest.rows, manifest.batches or 0)


def _check_shard(store: Store, folder: str, sizes: dict[str, int], shard: Shard) -> Fault | None:
    if shard.name not in sizes:
        return Fault("missing", shard.name, "the manifest lists it")
    if sizes[shard.name] != shard.bytes:
        return Fault("damaged", shard.name, f"it has {sizes[shard.name]:,} bytes, not {shard.bytes:,}")
    try:
        checksum = checksum_of(store, f"{folder}/{shard.name}")
    except OSError as error:
        return Fault("unreadable", shard.name, str(error))
    return None if checksum == shard.checksum else Fault("damaged", shard.name, "its checksum differs")
