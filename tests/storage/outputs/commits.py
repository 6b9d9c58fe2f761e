"""Commits without a pipeline, on stores that let a test in before each of their operations."""

import io
import uuid
from contextlib import nullcontext

import pyarrow as pa

from beam_tensor.chunks.chunk import Chunk, Numbering
from beam_tensor.chunks.tally import count_input
from beam_tensor.storage.outputs.commit import commit
from beam_tensor.storage.outputs.commit_plan import StagedOutput, plan_commit
from beam_tensor.storage.outputs.destination import Destination
from beam_tensor.storage.outputs.manifest import MANIFEST, checksum_of, read_manifest
from beam_tensor.storage.outputs.staging import Output, stage, stage_file
from beam_tensor.storage.store import Entry, LocalStore


class Killed(BaseException):
    pass


def at_operation(number, act):
    """Return a hook that acts once, and lists the operations in `seen`."""

    def hook(operation):
        hook.seen.append(operation)
        if len(hook.seen) == number + 1:
            act()

    hook.seen = []
    return hook


def kill():
    raise Killed


class Folders(LocalStore):
    def __init__(self, hook=lambda operation: None):
        self.hook = hook

    def hooked(self, hook):
        return Folders(hook)

    def create(self, path):
        self.hook("create")
        return super().create(path)

    def sync(self, path):
        self.hook("sync")

    def rename(self, moves):
        for move in moves:
            self.hook("rename")
            super().rename([move])

    def delete(self, paths):
        for path in paths:
            self.hook("delete")
            super().delete([path])


class Objects:
    """An object store: it has no locks, and renames by copying and then deleting."""

    def __init__(self, objects=None, hook=lambda operation: None):
        self.objects, self.hook = {} if objects is None else objects, hook

    def hooked(self, hook):
        return Objects(self.objects, hook)

    def file(self, path):
        self.hook("file")
        return Entry(path, len(self.objects[path])) if path in self.objects else None

    def walk(self, folder):
        self.hook("walk")
        return [Entry(path, len(data)) for path, data in self.objects.items() if path.startswith(f"{folder}/")]

    def open(self, path, mapped=False):
        return pa.BufferReader(self._get("open", path))

    def create(self, path):
        store = self

        class Upload(io.BytesIO):
            def __exit__(self, *_):
                store.hook("create")
                store.objects[path] = self.getvalue()

        return Upload()

    def rename(self, moves):
        for source, target in moves:
            self.objects[target] = self._get("copy", source)
        self.delete([source for source, _ in moves])

    def delete(self, paths):
        for path in paths:
            self.hook("delete")
            self.objects.pop(path, None)

    def lock(self, folder):
        return nullcontext()

    def sync(self, path):
        pass

    remove_if_empty = sync

    def _get(self, operation, path):
        self.hook(operation)
        if path not in self.objects:
            raise FileNotFoundError(path)
        return self.objects[path]


class Staged:
    """A job that is ready to commit. Each value in `splits` and `dropped` is a shard; "" names the root itself."""

    def __init__(self, store, root, splits, dropped=None, fitted=(), overwrite=False, format="arrow", letters=None):
        root, run, self.store = str(root), uuid.uuid4().hex, store
        letters = str(letters or f"{root}-dropped") if dropped else None
        self.values = {f"{root}/{name}".rstrip("/"): values for name, values in splits.items()}
        self.values |= {f"{letters}/{name}": values for name, values in (dropped or {}).items()}
        outputs = tuple(Output(folder, format, overwrite, run) for folder in self.values)
        self.destination = Destination(root, outputs[: len(splits)], outputs[len(splits) :], letters)
        staged = [StagedOutput(self._stage(output)) for output in outputs]
        files = {
            f"{name}.parquet": stage_file(store, f"{root}/_fitted", run, lambda sink: sink.write(b"fit"))
            for name in fitted
        }
        self.plan = plan_commit(self.destination, staged, files, {"created": run})

    def _stage(self, output):
        values = self.values[output.folder]
        chunks = [Chunk(pa.table({"x": [x]}), at, Numbering("n", len(values), 8)) for at, x in enumerate(values)]
        chunks = [chunk.with_counts(count_input(chunk.table)) for chunk in chunks]
        return [stage(self.store, output, chunk) for chunk in chunks]

    def commit(self, store=None):
        commit(lambda _: store or self.store, self.destination, self.plan)
        return self


def names(store, top):
    return sorted(file.path.removeprefix(f"{top}/") for file in store.walk(str(top)))


def finished(store, top):
    """Return the values in each folder that has a manifest, having checked that it holds just those shards."""
    found, paths = {}, [file.path for file in store.walk(str(top))]
    for folder in (path.removesuffix(f"/{MANIFEST}") for path in paths if path.endswith(MANIFEST)):
        listed = {f"{folder}/{shard.name}": shard.checksum for shard in read_manifest(store, folder).shards}
        assert listed == {path: checksum_of(store, path) for path in paths if path.startswith(f"{folder}/part-")}
        found[folder] = [x for path in listed for x in pa.ipc.open_file(store.open(path)).read_all()["x"].to_pylist()]
    return found
