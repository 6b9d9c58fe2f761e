"""Turning a job's staged files into its finished outputs, all as one.

1. `begin` notes in a journal which shards are ours, marks the root record unfinished, and removes every old manifest.
2. `place`, which workers share, renames the staged files and deletes stale ones.
3. `finish` writes the manifests and then the root record, and deletes the journals.

So no old manifest ever stands beside a new shard or a new manifest. A runner may repeat a step, run two attempts of it
at once, or let one run on after the commit is over. An attempt that finds itself overtaken completes the commit again.

From `begin` to `finish` a claim file lies in the root. A later job deletes it, and the staged files with it, which
stops this commit even on a store without locks.
"""

import json
import posixpath
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from beam_tensor.errors import TensorError
from beam_tensor.storage.outputs.commit_plan import CommitPlan, Move
from beam_tensor.storage.outputs.destination import Destination, Survey, check_replaceable, survey
from beam_tensor.storage.outputs.folders import TEMPORARY
from beam_tensor.storage.outputs.hugging_face import DATASET_CARD
from beam_tensor.storage.outputs.manifest import INPUT_LIST, MANIFEST, SHARD_NAME, checksum_of
from beam_tensor.storage.outputs.ownership import JOURNAL, foreign_error, has_record, journal_of
from beam_tensor.storage.outputs.root_record import ROOT_RECORD, RootRecord
from beam_tensor.storage.outputs.staging import writing
from beam_tensor.storage.store import Store, Stores, read_if_present

# How the names of the commit's own files start. Unlike staged shards, they do not make a folder an output.
_COMMITTING = "_beam-tensor-commit-"
_TASK_FILES = 500
_PUBLISH_TRIES = 4


class Task(NamedTuple):
    """A worker's share of a commit."""

    folder: str
    moves: Sequence[Move] = ()
    stale: Sequence[str] = ()


def commit(stores: Stores, destination: Destination, plan: CommitPlan) -> None:
    """Take all three steps in one place."""
    for task in begin(stores, destination, plan):
        place(stores, destination, task)
    finish(stores, destination, plan)


def begin(stores: Stores, destination: Destination, plan: CommitPlan) -> list[Task]:
    root, store = destination.root, stores(destination.root)
    with writing(root), store.lock(root):
        # Before the survey, so that of two jobs at least one sees the other.
        _put(store, destination, _claim(destination), json.dumps(plan))
        try:
            found = _take_over(stores, destination, plan)
        except TensorError:
            discard(stores, destination)
            raise
        if store.file(_claim(destination)):
            _withdraw(stores, destination, plan, found)
        first = next((f"{folder}/{move.source}" for folder, moves in plan.moves.items() for move in moves[:1]), None)
        overtaken = first is None or not stores(first).file(first)
    tasks = list(_tasks(destination, plan, found))
    if not overtaken:
        return tasks
    # What was just withdrawn may have been this commit's own, and no later step may be left to put it back.
    for task in tasks:
        place(stores, destination, task)
    finish(stores, destination, plan)
    return []


def place(stores: Stores, destination: Destination, task: Task) -> None:
    folder, store, root_store = task.folder, stores(task.folder), stores(destination.root)
    with writing(folder), root_store.lock(destination.root):
        if not root_store.file(_claim(destination)):
            _check_placed(store, folder, task.moves)
            return
        pairs = [(f"{folder}/{move.source}", f"{folder}/{move.target}") for move in task.moves]
        try:
            store.rename(pairs)
        except FileNotFoundError:
            for move, pair in zip(task.moves, pairs, strict=True):
                try:
                    store.rename([pair])
                except FileNotFoundError:
                    _check_placed(store, folder, [move])
        store.delete([f"{folder}/{name}" for name in task.stale])
        while task.stale and folder.startswith((f"{destination.root}/", f"{destination.dead_letter_root}/")):
            store.remove_if_empty(folder)
            folder = posixpath.dirname(folder)


def finish(stores: Stores, destination: Destination, plan: CommitPlan) -> None:
    root, store = destination.root, stores(destination.root)
    with writing(root), store.lock(root):
        for tries_left in reversed(range(_PUBLISH_TRIES)):
            try:
                _publish(stores, destination, plan)
                break
            except FileNotFoundError:  # another attempt has cleared up
                if not tries_left:
                    raise
        for folder in plan.manifests:
            stores(folder).delete([f"{folder}/{_journal(destination)}"])
        discard(stores, destination)


def abandon(stores: Stores, destination: Destination) -> None:
    """Clear up after a job that has stopped."""
    complete_if_begun(stores, destination)
    discard(stores, destination)


def complete_if_begun(stores: Stores, destination: Destination) -> None:
    """Once a commit has begun the old output is gone, so a job that stops then does not leave it at that."""
    with suppress(TensorError, OSError):
        if claim := read_if_present(stores(destination.root), _claim(destination)):
            moves, *rest = json.loads(claim)
            commit(stores, destination, CommitPlan({key: [Move(*move) for move in moves[key]] for key in moves}, *rest))


def discard(stores: Stores, destination: Destination) -> None:
    """Delete this run's temporary files."""
    below = f"{destination.root}/"
    elsewhere = [output.folder for output in destination.members if not f"{output.folder}/".startswith(below)]
    for folder in [*elsewhere, destination.root]:
        paths = [file.path for file in stores(folder).walk(folder)]
        stores(folder).delete([path for path in paths if _is_own(destination, posixpath.basename(path))])


def _take_over(stores: Stores, destination: Destination, plan: CommitPlan) -> Survey:
    """Check that the commit can go ahead, and delete the temporary files of other jobs, which then cannot."""
    documents = _documents(stores, destination, plan)
    for _ in range(2):  # again if there was another job, for what it did until it was stopped
        found = survey(stores, destination)
        check_replaceable(destination, found, partial(_is_published, stores, documents))
        _check_no_shard_arrived(stores, destination, found)
        for folder, moves in plan.moves.items():
            _check_placed(stores(folder), folder, [move for move in moves if move.source not in found.names[folder]])
        foreign = {
            folder: [f"{folder}/{name}" for name in names if _is_temporary(name) and not _is_own(destination, name)]
            for folder, names in found.names.items()
        }
        if not any(foreign.values()):
            break
        for folder, paths in foreign.items():
            stores(folder).delete(paths)
    return found


def _check_no_shard_arrived(stores: Stores, destination: Destination, found: Survey) -> None:
    """Refuse to replace shards that somebody else has put in a folder while the job ran."""
    for output in destination.members:
        folder, names = output.folder, found.names[output.folder]
        shards = set(filter(SHARD_NAME.match, names))
        if not shards or has_record(names) or folder in found.unfinished:
            continue
        # A listing takes time, so it may show the shards of another attempt and not yet its journal.
        if not any(stores(folder).file(f"{folder}/{name}") for name in (_journal(destination), MANIFEST)):
            raise foreign_error(folder, shards)


def _withdraw(stores: Stores, destination: Destination, plan: CommitPlan, found: Survey) -> None:
    documents, path = _documents(stores, destination, plan), f"{destination.root}/{ROOT_RECORD}"
    old = [f"{folder}/{MANIFEST}" for folder, names in found.names.items() if MANIFEST in names]
    old = [manifest for manifest in old if not _is_published(stores, documents, manifest)]
    for folder in plan.manifests:
        journal = journal_of([*found.names[folder], *(move.target for move in plan.moves[folder])])
        _put(stores(folder), destination, f"{folder}/{_journal(destination)}", journal)
    if path in documents:
        records = [RootRecord.model_validate_json(plan.record), *filter(None, [found.record])]
        cleared = [folder for folder in found.names if folder != destination.fitted_folder]
        unfinished = RootRecord(
            finished=False,
            outputs=[destination.member(folder, None) for folder in cleared],
            fitted=list({file.name: file for record in records for file in record.fitted}.values()),
        )
        _put(stores(path), destination, path, unfinished.to_json())
    for manifest in old:
        stores(manifest).delete([manifest])


def _tasks(destination: Destination, plan: CommitPlan, found: Survey) -> Iterator[Task]:
    old_fitted = {file.name for file in found.record.fitted} if found.record else set()
    for folder, names in found.names.items():
        moves = plan.moves.get(folder, [])
        left = names - {name for move in moves for name in (move.source, move.target)}
        if folder == destination.fitted_folder:
            stale = sorted(left & old_fitted)
        else:
            stale = sorted(name for name in left if SHARD_NAME.match(name) or name == INPUT_LIST)
            stale += [DATASET_CARD] * (DATASET_CARD in left and folder not in plan.cards)
            kept = _journal(destination) if folder in plan.manifests else None
            stale += sorted(name for name in left if name.startswith(JOURNAL) and name != kept)
        stale += sorted(name for name in left if name.startswith(TEMPORARY))
        for start in range(0, len(moves), _TASK_FILES):
            yield Task(folder, moves=moves[start : start + _TASK_FILES])
        for start in range(0, len(stale), _TASK_FILES):
            yield Task(folder, stale=stale[start : start + _TASK_FILES])


def _publish(stores: Stores, destination: Destination, plan: CommitPlan) -> None:
    documents = _documents(stores, destination, plan)
    pending = [path for path in documents if not _is_published(stores, documents, path)]
    # Staged before the claim is looked at, so that a job which takes over afterwards finds and deletes them.
    staged = [(_stage(stores(path), destination, path, documents[path]), path) for path in pending]
    if staged and not stores(destination.root).file(_claim(destination)):
        for folder, moves in plan.moves.items():
            _check_placed(stores(folder), folder, moves)
    for source, path in staged:
        stores(path).rename([(source, path)])


def _documents(stores: Stores, destination: Destination, plan: CommitPlan) -> dict[str, str]:
    """Return the cards, the manifests and the root record by path, in the order in which they appear."""
    documents = {f"{folder}/{DATASET_CARD}": text for folder, text in plan.cards.items()}
    documents |= {f"{folder}/{MANIFEST}": text for folder, text in reversed(plan.manifests.items())}
    path = f"{destination.root}/{ROOT_RECORD}"
    # The manifest of a lone output says all there is to say.
    if list(plan.manifests) != [destination.root] or plan.moves[destination.fitted_folder] or stores(path).file(path):
        documents[path] = plan.record
    return documents


def _is_published(stores: Stores, documents: Mapping[str, str], path: str) -> bool:
    return path in documents and read_if_present(stores(path), path) == documents[path].encode()


def _check_placed(store: Store, folder: str, moves: Sequence[Move]) -> None:
    for move in moves:
        with suppress(FileNotFoundError):
            if checksum_of(store, f"{folder}/{move.target}") == move.checksum:
                continue
        raise TensorError(
            f"A shard that this job wrote to {folder} is gone, probably because another job finished there. "
            "Give each job its own output, on storage that all workers share."
        )


def _stage(store: Store, destination: Destination, path: str, text: str) -> str:
    staged = f"{posixpath.dirname(path)}/{_COMMITTING}{destination.run}-{uuid.uuid4().hex}"
    with store.create(staged) as file:
        file.write(text.encode())
    store.sync(staged)
    return staged


def _put(store: Store, destination: Destination, path: str, text: str) -> None:
    with suppress(FileNotFoundError):  # another attempt has finished and cleared up, or another job has taken over
        store.rename([(_stage(store, destination, path, text), path)])


def _claim(destination: Destination) -> str:
    return f"{destination.root}/{_COMMITTING}{destination.run}-claim"


def _journal(destination: Destination) -> str:
    return f"{JOURNAL}{destination.run}"


def _is_temporary(name: str) -> bool:
    return name.startswith((TEMPORARY, _COMMITTING))


def _is_own(destination: Destination, name: str) -> bool:
    return name.startswith((f"{TEMPORARY}{destination.run}-", f"{_COMMITTING}{destination.run}-"))
