"""What an earlier output holds of its job, and planning steps with the tables that it fitted."""

import os
import posixpath
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

import xxhash

from beam_tensor.errors import TensorError
from beam_tensor.plan.fitting import load_node
from beam_tensor.plan.graph import Node
from beam_tensor.plan.planner import StepPlanner
from beam_tensor.plan.settings import Settings
from beam_tensor.steps.fitting import Combiner, UsesFitted
from beam_tensor.steps.planner import Fitted
from beam_tensor.storage.outputs.folders import check_root, open_manifest
from beam_tensor.storage.outputs.manifest import MANIFEST, File, Manifest
from beam_tensor.storage.outputs.root_record import FITTED, read_root_record
from beam_tensor.storage.store import absolute, explained, read_if_present
from beam_tensor.storage.stores import store_without_beam

TABLE_SUFFIX = ".parquet"


@dataclass(frozen=True)
class StoredOutput:
    """A finished output. Of one with splits or branches, `manifest` is the first one's: all have the same job."""

    folder: str
    manifest: Manifest
    # The files of its folder `_fitted`, by the names that they were saved under.
    files: dict[str, File]

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "StoredOutput":
        folder = first = absolute(path)
        store = store_without_beam(folder)
        with explained(f"read {folder}", "Check the path and its permissions."):
            check_root(store, folder)
            record = read_root_record(store, folder)
            if record and not store.file(f"{folder}/{MANIFEST}"):
                first = next(filter(None, (member.below(folder) for member in record.outputs)), folder)
        manifest, files = open_manifest(store, first), {}
        # A stored manifest may leave it to the root record to list them.
        base, listed = (
            (f"{folder}/{FITTED}", record.fitted) if record and not manifest.fitted else (first, manifest.fitted)
        )
        for file in listed:
            name = posixpath.basename(file.name)
            if posixpath.normpath(f"{base}/{file.name}") != posixpath.normpath(f"{folder}/{FITTED}/{name}"):
                raise TensorError(
                    f"The manifest of {first} names {file.name}, which is not in {folder}/{FITTED}. "
                    "If this is one split or branch of an output, give the folder that holds them all."
                )
            files[unquote(name)] = file.model_copy(update={"name": f"{folder}/{FITTED}/{name}"})
        return cls(folder, manifest, files)

    def read(self, name: str) -> bytes:
        file = self.files[name]
        with explained(f"read {file.name}", "Check the path and its permissions."):
            content = read_if_present(store_without_beam(file.name), file.name)
        if content is None or xxhash.xxh3_128_hexdigest(content) != file.checksum:
            raise TensorError(f"{file.name} is missing or damaged. Copy the whole output again, or run its job again.")
        return content

    def load(self, stage: UsesFitted[Any], name: str, label: str, settings: Settings) -> Node:
        """Return the node that gives one of its fitted tables to a job."""
        if (file := self.files.get(name + TABLE_SUFFIX)) is None:
            raise TensorError(f"{self.folder} has no fitted values for {name!r}. Name an output whose job fitted them.")
        self.read(name + TABLE_SUFFIX)  # to check it
        return load_node(stage, file.name, name, label, settings)


@dataclass
class StoredPlanner(StepPlanner):
    """Gives a step a stored table wherever it would fit or load one that is saved with an output."""

    stored: Callable[[UsesFitted[Any], str, str, Settings], Node] = field(kw_only=True)
    # Whether the tables were fitted by another job. Serving uses the job's own, which suit its rows.
    reuses: bool = field(default=False, kw_only=True)

    def fit(self, estimator: Combiner, rows: Any, name: str | None, extended: Fitted | None = None) -> Fitted:
        if name is None:
            return super().fit(estimator, rows, name, extended)
        assert isinstance(estimator, UsesFitted)
        if self.reuses:
            estimator.check_reuse(rows.facts)
        return self._stored(estimator, name)

    def load(self, stage: UsesFitted[Any], path: str, name: str | None) -> Fitted:
        return super().load(stage, path, name) if name is None else self._stored(stage, name)

    def _stored(self, stage: UsesFitted[Any], name: str) -> Fitted:
        return self._found(Fitted(name, self.stored(stage, name, self.label, self.use.settings)))
