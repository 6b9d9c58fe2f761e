"""Keeping the finished tasks of a local job under their nodes' keys, so that a later job can skip them.

A runner fuses steps. One element, such as a range of a file or a receiver's blocks, therefore sets off a tree of
functions that pass chunks straight to each other, and that is a task. All else that they yield is small, because rows
leave a task only in spill files and staged shards. A task's record holds those small outputs and the files' checksums.
Its name is a hash of the keys of the tree's nodes, the element and the side inputs. When that hash comes up again and
the files are whole, each function yields what it did then, and passes on a stand-in for its chunks.
"""

import itertools
import os
import pickle
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import xxhash

from beam_tensor.chunks.chunk import Chunk
from beam_tensor.engine import progress
from beam_tensor.engine.apply import Control
from beam_tensor.errors import TensorError
from beam_tensor.storage.outputs.manifest import checksum_of
from beam_tensor.storage.store import explained
from beam_tensor.storage.stores import store_for

RECORDS, BLOCKS = "tasks", "blocks"
_CHECKSUM_BYTES = 16


@dataclass(frozen=True)
class Cache:
    folder: str
    # A folder of this run's own, in which it marks the records that it has used.
    claims: str
    # Whether staged shards are kept too. They serve only a later run of the same job, to the same output.
    keeps_shards: bool = False


@dataclass(frozen=True)
class NodeCache:
    """A cache as one node of a plan uses it."""

    cache: Cache
    key: str
    # A hash of the nodes that its chunks reach in the same task.
    readers_key: str
    # False if the side inputs follow from the key, as fitted tables do.
    side_inputs_vary: bool = True

    @property
    def block_folder(self) -> str:
        return f"{self.cache.folder}/{BLOCKS}"

    def cached(self, name: str, function: Callable[..., Iterable[Any]], gives_chunks: bool, readers: int = 1) -> Any:
        """`readers` says how many functions take the chunks that this one gives."""
        return _Cached(function, self, f"{self.key} {name}", self.readers_key * gives_chunks, readers)


@dataclass
class _Record:
    # For each function: its pickled outputs, and None where it passed on chunks.
    outputs: dict[str, list[bytes | None]] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)  # the checksum of each
    has_messages: bool = False
    # False once a chunk went to a step that was not fused or not cached, whose work this record cannot stand for.
    is_whole: bool = True


@dataclass
class _Handover:
    """A chunk on its way from one function of a task to the next."""

    chunk: Chunk
    record: _Record
    is_reused: bool
    readers: int = 0


class _Thread(threading.local):
    handover: _Handover | None = None
    record: _Record | None = None  # of the function that is running


_thread = _Thread()


def wrote(path: str, checksum: str | None = None) -> None:
    """Record a file that the running function's outputs refer to."""
    if _thread.record is not None:
        _thread.record.files[path] = checksum or checksum_of(store_for(path), path)


@dataclass(frozen=True)
class _Cached:
    function: Callable[..., Iterable[Any]]
    node: NodeCache
    name: str
    readers_key: str
    readers: int

    def __call__(self, element: Any, *side_inputs: Any) -> Iterator[Any]:
        if (handover := _thread.handover) and handover.chunk is element:
            handover.readers += 1
            record = handover.record
            yield from self._reuse(record) if handover.is_reused else self._run(record, element, *side_inputs)
            return
        path = self._claim(_hash((self.name, self.readers_key, element, *side_inputs * self.node.side_inputs_vary)))
        if (kept := _read_if_whole(path)) is not None:
            yield from self._reuse(kept)
            progress.advance("reuse", 1, 0)
            return
        yield from self._run(record := _Record(), element, *side_inputs)
        # Messages may become side inputs, which must come out the same. Any other task is cheap, or is the commit.
        if record.is_whole and (record.files or record.has_messages):
            _write(record, path)

    def _claim(self, task: bytes) -> str:
        """Return the path of a task's record. Equal elements are separate tasks, and so each gets a record."""
        cache = self.node.cache
        for name in (f"{task.hex()}-{repeat}" for repeat in itertools.count()):
            with suppress(FileExistsError), open(f"{cache.claims}/{name}", "x"):
                break
        return f"{cache.folder}/{RECORDS}/{name}"

    def _run(self, record: _Record, *arguments: Any) -> Iterator[Any]:
        outputs, _thread.record = record.outputs.setdefault(self.name, []), record
        try:
            for output in self.function(*arguments):
                if not isinstance(output, Chunk):
                    outputs.append(pickle.dumps(output))
                    record.has_messages |= isinstance(output, Control)
                elif None not in outputs:
                    outputs.append(None)
                _thread.record = None
                yield from self._emit(output, record, is_reused=False)
                _thread.record = record
        finally:
            _thread.record = None

    def _reuse(self, record: _Record) -> Iterator[Any]:
        for output in record.outputs[self.name]:
            yield from self._emit(Chunk(pa.table({})) if output is None else pickle.loads(output), record, True)

    def _emit(self, output: Any, record: _Record, is_reused: bool) -> Iterator[Any]:
        """The fused steps that take the output have dealt with it by the time that `yield` returns."""
        outer, handover = _thread.handover, _Handover(output, record, is_reused) if isinstance(output, Chunk) else None
        _thread.handover = handover
        yield output
        _thread.handover = outer
        if handover and handover.readers != self.readers:
            if is_reused:
                raise TensorError("The kept work does not fit this job's steps. Run it without --resume or --cache.")
            record.is_whole = False


def _write(record: _Record, path: str) -> None:
    content, unfinished = pickle.dumps(record), f"{path}.{uuid.uuid4().hex}"
    with explained(f"keep work in {os.path.dirname(path)}", "Make room there, or choose a larger disk."):
        with open(unfinished, "wb") as file:
            file.write(_checksum(path, content) + content)
        os.replace(unfinished, path)


def _read_if_whole(path: str) -> _Record | None:
    """Return a record, unless it or one of its files is missing or damaged. The task is then done again."""
    with suppress(OSError):
        with open(path, "rb") as file:
            checksum, content = file.read(_CHECKSUM_BYTES), file.read()
        if _checksum(path, content) == checksum:
            record: _Record = pickle.loads(content)
            if all(checksum_of(store_for(file), file) == expected for file, expected in record.files.items()):
                return record
    return None


def _checksum(path: str, content: bytes) -> bytes:
    """It covers the record's name too, so that one task's record cannot pass for another's."""
    return xxhash.xxh3_128_digest(os.path.basename(path).encode() + content)


def _hash(value: Any) -> bytes:
    """A group and a side input come in any order."""
    if type(value) is tuple:
        return xxhash.xxh3_128_digest(b"".join(map(_hash, value)))
    if isinstance(value, list) or type(value).__module__.startswith("apache_beam."):
        return xxhash.xxh3_128_digest(b"".join(sorted(map(_hash, value))))
    return xxhash.xxh3_128_digest(value if isinstance(value, bytes) else pickle.dumps(value))
