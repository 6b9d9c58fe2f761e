"""`_manifest.json`, whose presence says that an output is whole."""

import base64
import json
import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import pyarrow as pa
import xxhash
from pydantic import Field, NonNegativeInt, StringConstraints, ValidationError

from beam_tensor.errors import TensorError
from beam_tensor.storage.outputs.report import Record, Report
from beam_tensor.storage.store import ReadableStore, explained

MANIFEST = "_manifest.json"
FORMAT_VERSION = 1
# Also keeps a manifest from naming a file outside its folder.
SHARD_NAME = re.compile(r"^part-[0-9]{8,}\.(parquet|arrow|safetensors)$")


class Shard(Record):
    name: Annotated[str, StringConstraints(pattern=SHARD_NAME.pattern)]
    rows: NonNegativeInt
    batches: NonNegativeInt
    bytes: NonNegativeInt
    checksum: str  # XXH3-128 of the file


class Column(Record):
    name: str
    type: str


class Manifest(Record):
    format_version: int = FORMAT_VERSION
    format: Literal["parquet", "arrow", "safetensors"]
    rows: NonNegativeInt
    batches: NonNegativeInt | None  # None when the rows were not batched
    digest: str
    columns: list[Column] = Field(alias="schema")
    arrow_schema: str  # the same for programs: Arrow IPC in base64
    seeds: list[dict[str, Any]]
    report: Report
    shards: list[Shard]

    def to_json(self) -> str:
        return self.model_dump_json(by_alias=True, indent=2) + "\n"

    def decode_schema(self) -> pa.Schema:
        return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(self.arrow_schema)))


def describe_schema(schema: pa.Schema) -> dict[str, Any]:
    """Return the manifest's two entries for a schema."""
    return {
        "schema": [{"name": field.name, "type": str(field.type)} for field in schema],
        "arrow_schema": base64.b64encode(schema.serialize()).decode(),
    }


def digest_of(shards: Sequence[Shard]) -> str:
    return xxhash.xxh3_128_hexdigest("".join(f"{shard.name} {shard.checksum}\n" for shard in shards).encode())


def checksum_of(store: ReadableStore, path: str) -> str:
    hasher = xxhash.xxh3_128()
    with store.open(path) as file:
        while block := file.read_buffer(8 << 20):
            hasher.update(block)
    return hasher.hexdigest()


def read_manifest(store: ReadableStore, folder: str) -> Manifest:
    path = f"{folder}/{MANIFEST}"
    with explained(f"read {path}", "Check the path and its permissions."):
        if not store.file(path):
            raise TensorError(f"{folder} has no {MANIFEST}, so it is not a finished output. Run its job again.")
        with store.open(path) as file:
            text = file.read()
    try:
        content = json.loads(text)
        if (version := content["format_version"]) <= FORMAT_VERSION:
            return Manifest.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        raise _damaged(path, f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from error
    except (ValueError, KeyError, TypeError) as error:
        raise _damaged(path, "it is not JSON with a format_version") from error
    raise TensorError(
        f"{path} has format version {version}, and this release reads {FORMAT_VERSION}. Upgrade beam_tensor."
    )


def _damaged(path: str, reason: str) -> TensorError:
    return TensorError(f"{path} is damaged ({reason}). Run its job again with overwrite.")
