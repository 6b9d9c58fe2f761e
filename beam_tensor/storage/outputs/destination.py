"""Where a job writes, what it finds there, and whether it may replace that."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from beam_tensor.errors import TensorError
from beam_tensor.storage.inputs.listing import root_of
from beam_tensor.storage.outputs.folders import TEMPORARY, looks_like_data
from beam_tensor.storage.outputs.formats import FORMATS, SUFFIXES
from beam_tensor.storage.outputs.manifest import MANIFEST, SHARD_NAME, Manifest, read_document
from beam_tensor.storage.outputs.ownership import JOURNAL, foreign_error, foreign_files, has_record, some_of
from beam_tensor.storage.outputs.root_record import FITTED, Member, RootRecord, is_downward, read_root_record
from beam_tensor.storage.outputs.staging import Output, writing
from beam_tensor.storage.store import Stores, is_hidden, is_url, without_credentials

_FOLDER_NAME = re.compile(r"[^\W_]([\w.-]*\w)?")
# Where Megatron keeps its index of a shard's samples, unless it is given a folder for that.
_MEGATRON_CACHE = re.compile(r"(.*/part-[0-9]{8,})/cache/")


@dataclass(frozen=True)
class Destination:
    """Everything that is committed as one. The outputs are `root` itself, or lie below it."""

    root: str
    outputs: tuple[Output, ...]
    dead_letters: tuple[Output, ...] = ()
    dead_letter_root: str | None = None

    @property
    def members(self) -> tuple[Output, ...]:
        return (*self.outputs, *self.dead_letters)

    @property
    def run(self) -> str:
        return self.outputs[0].run

    @property
    def fitted_folder(self) -> str:
        return f"{self.root}/{FITTED}"

    def may_overwrite(self, folder: str) -> bool:
        return next((output for output in self.members if output.folder == folder), self.outputs[0]).overwrite

    def member(self, folder: str, digest: str | None) -> Member:
        name = "." if folder == self.root else without_credentials(folder.removeprefix(f"{self.root}/"))
        return Member(folder=name.encode(errors="backslashreplace").decode(), digest=digest)

    def folder_of(self, member: Member) -> str | None:
        """Return the folder that a record names, unless it lies outside those that this job was given."""
        prefix = f"{self.dead_letter_root}/"
        if self.dead_letter_root and member.folder.startswith(prefix) and is_downward(member.folder[len(prefix) :]):
            return member.folder
        return member.below(self.root)


class Survey(NamedTuple):
    record: RootRecord | None
    names: dict[str, set[str]]  # of the files in each folder that this job writes or clears
    unfinished: set[str]  # the folders that a commit was replacing when it stopped
    paths: list[str]  # of all files in or below the folders


def survey(stores: Stores, destination: Destination) -> Survey:
    root = destination.root
    try:
        record = read_root_record(stores(root), root)
    except TensorError:
        if not destination.may_overwrite(root):
            raise
        record = None
    recorded = filter(None, map(destination.folder_of, record.members if record else []))
    own = [root, *(output.folder for output in destination.members), *recorded, destination.fitted_folder]
    elsewhere = [folder for folder in dict.fromkeys(own) if not f"{folder}/".startswith(f"{root}/")]
    paths = [file.path for folder in [root, *elsewhere] for file in stores(folder).walk(folder)]
    present: dict[str, set[str]] = defaultdict(set)
    for path in paths:
        folder, _, name = path.rpartition("/")
        present[folder].add(name)
    # A job that was killed before its commit may have staged files for a split that this one lacks.
    own += [folder for folder, names in present.items() if _is_visible(folder, root) and _is_only_staged(names)]
    unfinished = map(destination.folder_of, record.members if record and not record.finished else [])
    return Survey(record, {folder: present[folder] for folder in own}, set(filter(None, unfinished)), paths)


def check_replaceable(destination: Destination, found: Survey, is_ours: Callable[[str], bool]) -> None:
    """Refuse to replace a finished output unasked. `is_ours` tells a manifest that this very commit has written."""
    for folder, names in found.names.items():
        finished = MANIFEST in names and folder not in found.unfinished
        if finished and not destination.may_overwrite(folder) and not is_ours(f"{folder}/{MANIFEST}"):
            raise TensorError(
                f"{folder} already holds a finished output. "
                "Choose another, or replace it with --overwrite (overwrite=True in Python)."
            )


def check_folder_name(what: str, name: Any) -> str:
    if not isinstance(name, str) or not _FOLDER_NAME.fullmatch(name):
        raise TensorError(
            f"{what}: {name!r} cannot name a folder. Use text of letters and digits, with _ . or - between them."
        )
    return name


def check_destination(stores: Stores, destination: Destination, inputs: Sequence[str]) -> None:
    """Refuse what a job must not or cannot write, before it starts."""
    root, folders = destination.root, [output.folder for output in destination.members]
    if shared := [folder for folder in folders if folders.count(folder) > 1]:
        raise TensorError(f"Two outputs would be written to {shared[0]}. Give `dead_letters` a folder of its own.")
    if any(_is_visible(output.folder, root) for output in destination.dead_letters):
        raise TensorError(
            f"The dead letters in {destination.dead_letter_root} lie inside the output, so a reader of {root} would "
            "take them for data. Move them outside it, or start their folder's name with _."
        )
    for output in destination.members:
        _check_apart(output.folder, [FORMATS[output.format].suffix], inputs)
        if not is_url(output.folder):
            _check_writable(output.folder)
    with writing(root):
        found = survey(stores, destination)
    for folder, names in found.names.items():
        if folder not in folders and any(map(SHARD_NAME.match, names)):  # they will be removed
            _check_apart(folder, SUFFIXES, inputs)
    check_replaceable(destination, found, lambda _: False)
    _check_nothing_foreign(stores, destination, found)
    _check_no_other_data(destination, found)
    _check_not_inside_an_output(stores, root)
    for output in destination.dead_letters:
        if not output.folder.startswith(f"{root}/"):
            _check_not_inside_an_output(stores, output.folder)


def _check_nothing_foreign(stores: Stores, destination: Destination, found: Survey) -> None:
    """Refuse to replace a file that only has a name like ours."""
    for folder, names in found.names.items():
        # A split that a stopped commit was removing has no journal. The root record lists it.
        half_removed = folder in found.unfinished and not has_record(names)
        if folder != destination.fitted_folder and not half_removed:
            with writing(folder):
                foreign = foreign_files(stores(folder), folder, names)
            if foreign:
                raise foreign_error(folder, foreign)


def _check_no_other_data(destination: Destination, found: Survey) -> None:
    """Refuse to leave files beside the shards that a reader of the folder would mix with them."""
    places = ((path, *path.rsplit("/", 1)) for path in found.paths)
    others = [path for path, folder, name in places if not (folder in found.names and SHARD_NAME.match(name))]
    for top in (destination.root, *(output.folder for output in destination.dead_letters)):
        below = [path.removeprefix(f"{top}/") for path in others if path.startswith(f"{top}/")]
        if strays := {_entry_of(path, top, found) for path in below if looks_like_data(path)}:
            raise TensorError(
                f"{top} also holds {some_of(strays)}, which this job neither writes nor removes, and which a reader "
                "of the folder would take for its data. Move or delete that, or choose another output."
            )
    for cache in filter(None, map(_MEGATRON_CACHE.match, others)):
        if posixpath.dirname(cache[1]) in found.names:
            raise TensorError(
                f"{cache[0]} is Megatron's index of an earlier shard, and Megatron would apply it to the new one. "
                "Delete the part-*/cache folders, or choose another output."
            )


def _entry_of(relative_path: str, top: str, found: Survey) -> str:
    """Name a stray file, or its folder if that is none of the job's."""
    folder = posixpath.dirname(relative_path)
    return relative_path if not folder or f"{top}/{folder}" in found.names else f"{folder}/"


def _check_not_inside_an_output(stores: Stores, folder: str) -> None:
    """Refuse to add to another job's output what its readers would take for its data."""
    above = folder
    while (above := above.rpartition("/")[0]) and not above.endswith(":/") and _is_visible(folder, above):
        document = None
        with suppress(TensorError):  # the job may not be allowed to read there, or the file is another program's
            store = stores(above)
            document = read_document(store, f"{above}/{MANIFEST}", Manifest) or read_root_record(store, above)
        if document:
            raise TensorError(
                f"{folder} lies inside the output {above}, so a reader of that would mix the two. "
                "Choose a folder outside it."
            )


def _is_only_staged(names: Set[str]) -> bool:
    staged = any(name.startswith((TEMPORARY, JOURNAL)) for name in names)
    return staged and MANIFEST not in names and not any(map(SHARD_NAME.match, names))


def _is_visible(folder: str, root: str) -> bool:
    return folder.startswith(f"{root}/") and not is_hidden(f"{folder[len(root) + 1 :]}/part")


def _check_writable(folder: str) -> None:
    while not os.path.lexists(folder):
        folder = os.path.dirname(folder)
    if not os.path.isdir(folder):
        raise TensorError(f"Cannot write to {folder}: it is a file. Choose a folder as the output.")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise TensorError(f"Cannot write to {folder}: permission denied. Permit it, or choose another output.")


def _check_apart(folder: str, suffixes: Sequence[str], inputs: Sequence[str]) -> None:
    for path in inputs:
        if any(_overlaps(_real(folder), suffix, path) for suffix in suffixes):
            raise TensorError(f"The output {folder} overlaps the input {path}. Choose an output outside it.")


def _overlaps(folder: str, suffix: str, path: str) -> bool:
    """Tell whether the input lies in the output's folder, or would take in the output's shards on the next run."""
    root = root_of(path)
    if _real(path).startswith(folder + "/"):
        return True
    pattern = (_real(root) + path[len(root) :]).split("/")
    shard = f"{folder}/part-00000000{suffix}".split("/")
    if "**" in pattern:
        pattern = pattern[: pattern.index("**")]
    matches = all(name == part or fnmatchcase(name, part) for name, part in zip(shard, pattern, strict=False))
    return matches and len(pattern) <= len(shard) and not is_hidden("/".join(shard[len(pattern) :]))


def _real(path: str) -> str:
    return path if is_url(path) else os.path.realpath(path)
