"""The spool, which owns all spill files: where they go, how they are written and read, and when they are removed."""

import glob
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO

import apache_beam as beam
import pyarrow as pa
from apache_beam.options.pipeline_options import FlinkRunnerOptions

from beam_tensor.engine import cache, cleanup
from beam_tensor.engine.options import is_runner, runs_locally, tensor_options
from beam_tensor.errors import TensorError
from beam_tensor.storage.store import absolute, explained, is_url, lock_folder
from beam_tensor.storage.stores import store_for

_PREFIX = "beam-tensor-spill-"
# The folders that this process has made, with the descriptors that lock them for as long as it lives.
_locks: dict[str, int] = {}


@dataclass(frozen=True)
class Spool:
    """The place for one stage boundary's rows. Without a folder, they go through the runner itself."""

    folder: str | None
    # Whether the files belong to a cache, and so outlive the job.
    is_kept: bool = False

    @contextmanager
    def new_file(self) -> Iterator[tuple[str, BinaryIO]]:
        assert self.folder is not None
        path = f"{self.folder}/{uuid.uuid4().hex}"
        mend = "Make room there, or set --tensor_spill_dir to a larger disk."
        with cleanup.writing_to(self.folder), explained(f"spill to {os.path.dirname(self.folder)}", mend):
            with _create(path) as file:
                yield path, file
            cache.wrote(path)

    def remove(self, *_: Any) -> list[Any]:
        """This is a function for `apply`, with no output."""
        if self.folder is not None and not self.is_kept:
            cleanup.soon(self.folder, partial(_remove, self.folder))
        return []


def new_spool(pipeline: beam.Pipeline) -> Spool:
    options, local = tensor_options(pipeline), runs_locally(pipeline)
    parent = spill_parent(pipeline)
    if options.tensor_exchange == "shuffle" or (options.tensor_exchange == "auto" and not (local or is_url(parent))):
        return Spool(None)
    if not (local or options.tensor_spill_dir):
        raise TensorError("Spilling needs --tensor_spill_dir to be a URL, or a folder that is mounted on every worker.")
    if is_runner(pipeline.runner, "FlinkRunner") and options.view_as(FlinkRunnerOptions).flink_version.startswith("1."):
        raise TensorError(
            "Flink 1 may run a stage again after its spill files are gone. "
            "Leave out --tensor_spill_dir and --tensor_exchange, or use Flink 2."
        )
    if local and not is_url(parent):
        return Spool(new_scratch_folder(parent))
    folder = f"{parent}/beam-tensor-shared-spill-{uuid.uuid4().hex}"
    if local:
        cleanup.at_exit(folder, partial(_remove, folder))
    return Spool(folder)


def spill_parent(pipeline: beam.Pipeline) -> str:
    return absolute(tensor_options(pipeline).tensor_spill_dir or tempfile.gettempdir())


def new_scratch_folder(parent: str) -> str:
    """Make a local folder that is removed when this process ends, or by the next job if this one is killed."""
    with explained(f"spill to {parent}", "Set --tensor_spill_dir to a folder that you can write to."):
        os.makedirs(parent, exist_ok=True)
        _clear_abandoned(parent)
        # It gets its real name once it is locked, so that no other job takes it for abandoned.
        unlocked = tempfile.mkdtemp(prefix="beam-tensor-new-", dir=parent)
        folder = f"{parent}/{_PREFIX}{uuid.uuid4().hex}"
        _locks[folder] = lock_folder(unlocked, wait=True)
        os.rename(unlocked, folder)
    cleanup.at_exit(folder, partial(_remove, folder))
    return folder


def read_spilt(path: str, offset: int, size: int) -> pa.Buffer:
    mend = "Set --tensor_spill_dir to a folder that all workers share and nothing else clears."
    with explained(f"read the spill file {path}", mend):
        return store_for(path).read_range(path, offset, size)


def _remove(folder: str) -> None:
    """A job does not fail for what it cannot clear up."""
    with suppress(OSError):
        if is_url(folder):
            store = store_for(folder)
            store.delete([file.path for file in store.walk(folder)])
        else:
            shutil.rmtree(folder, ignore_errors=True)


def _create(path: str) -> BinaryIO:
    if is_url(path):
        return store_for(path).create(path)
    os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
    return open(path, "wb", buffering=1 << 18)


def _clear_abandoned(parent: str) -> None:
    """Remove the folders of jobs that were killed, which nothing holds a lock on any more."""
    for folder in [folder for folder in _locks if not os.path.exists(folder)]:
        os.close(_locks.pop(folder))
    for folder in glob.glob(f"{glob.escape(parent)}/{_PREFIX}*"):
        with suppress(OSError):
            os.close(lock_folder(folder, wait=False))
            shutil.rmtree(folder)
