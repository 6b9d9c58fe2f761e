"""Where an output came from: the files upstream of it, and the software."""

import json
import zlib
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import apache_beam as beam
import xxhash

from beam_tensor.plan.versions import versions
from beam_tensor.storage.outputs.manifest import INPUT_LIST, Inputs
from beam_tensor.storage.store import without_credentials

# The list travels in the job's graph, of which Dataflow takes 10 MB.
_MAX_LIST_BYTES = 2 << 20

_paths_read: WeakKeyDictionary[beam.Pipeline, list[str]] = WeakKeyDictionary()


class InputList(NamedTuple):
    inputs: Inputs
    packed: bytes | None  # the content of the list, compressed


def remember_paths(pipeline: beam.Pipeline, paths: Sequence[str]) -> None:
    """Remember what a reader was given, so that no output of the pipeline can be put there."""
    _paths_read.setdefault(pipeline, []).extend(paths)


def paths_read(pipeline: beam.Pipeline) -> Sequence[str]:
    return _paths_read.get(pipeline, ())


def input_list(found: Iterable[tuple[str, int, int]]) -> InputList | None:
    """Describe some files, each given by its path, size and stamp."""
    if not (files := sorted(found)):
        return None
    entries = ({"path": without_credentials(path), "bytes": size, "stamp": stamp} for path, size, stamp in files)
    text = ("[\n" + ",\n".join(map(json.dumps, entries)) + "\n]\n").encode()
    fits = len(packed := zlib.compress(text)) <= _MAX_LIST_BYTES
    inputs = Inputs(
        count=len(files),
        bytes=sum(size for _, size, _ in files),
        fingerprint=xxhash.xxh3_128_hexdigest(text),
        list=INPUT_LIST if fits else None,
    )
    return InputList(inputs, packed if fits else None)


def provenance(job: dict[str, Any] | None) -> dict[str, Any]:
    """Return the keys that all of a job's manifests share. They are settled here, so that every attempt agrees."""
    return {"job": job, "versions": versions(), "created": datetime.now(UTC).isoformat()}
