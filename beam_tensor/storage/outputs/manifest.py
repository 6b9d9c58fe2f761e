"""`_manifest.json`, whose presence says that an output is whole."""

import base64
import json
import re
from collections.abc import Sequence
from itertools import accumulate
from typing import Annotated, Any, Self, TypeVar

import pyarrow as pa
import xxhash
from pydantic import Field, NonNegativeInt, StringConstraints, ValidationError, model_serializer, model_validator

from beam_tensor.errors import TensorError
from beam_tensor.storage.outputs.blocks import Block
from beam_tensor.storage.outputs.formats import FORMATS, SUFFIXES
from beam_tensor.storage.outputs.report import Record, Report
from beam_tensor.storage.store import ReadableStore, explained, read_if_present

MANIFEST = "_manifest.json"
INPUT_LIST = "_inputs.json"
FORMAT_VERSION = 1
# Also keeps a manifest from naming a file outside its folder.
SHARD_NAME = re.compile(rf"^part-[0-9]{{8,}}({'|'.join(map(re.escape, SUFFIXES))})$")

_Document = TypeVar("_Document", bound=Record)


class File(Record):
    name: str
    bytes: NonNegativeInt
    checksum: str  # XXH3-128 of the file


class ShardFile(File):
    name: Annotated[str, StringConstraints(pattern=SHARD_NAME.pattern)]


class BlockCounts(Record):
    rows: NonNegativeInt
    batches: NonNegativeInt
    bytes: NonNegativeInt | None = None  # only in a format whose files do not say where a block lies

    @model_serializer(mode="wrap")
    def _without_nulls(self, dump: Any) -> Any:
        return {key: value for key, value in dump(self).items() if value is not None}


class Shard(ShardFile):
    rows: NonNegativeInt
    batches: NonNegativeInt
    companions: tuple[ShardFile, ...] = ()  # its other files, in a format that has several
    joined: tuple[BlockCounts, ...] = ()  # its blocks, if it has several

    @property
    def files(self) -> tuple[ShardFile, ...]:
        return (self, *self.companions)

    @property
    def blocks(self) -> list[Block]:
        parts: Sequence[BlockCounts | Shard] = self.joined or [self]
        starts = list(accumulate((part.rows for part in parts), initial=0))
        first_bytes = list(accumulate((part.bytes or 0 for part in parts), initial=0))
        return [
            Block(number, starts[number], part.rows, part.batches, first_bytes[number], part.bytes or 0)
            for number, part in enumerate(parts)
        ]

    @model_validator(mode="after")
    def _check_blocks(self) -> Self:
        totals = sum(block.rows for block in self.joined), sum(block.batches for block in self.joined)
        if self.joined and totals != (self.rows, self.batches):
            raise ValueError("its blocks do not add up")
        return self

    @model_serializer(mode="wrap")
    def _without_empty_lists(self, dump: Any) -> Any:
        return {key: value for key, value in dump(self).items() if key not in ("companions", "joined") or value}


class Inputs(Record):
    """The files that an output was made from."""

    count: NonNegativeInt
    bytes: NonNegativeInt
    fingerprint: str  # the checksum of the list
    list: Annotated[str, StringConstraints(pattern=r"^_[^/]+$")] | None  # None if it was too long to keep


class Column(Record):
    name: str
    type: str


class Manifest(Record):
    format_version: int = FORMAT_VERSION
    format: Annotated[str, StringConstraints(pattern=f"^({'|'.join(FORMATS)})$")]
    rows: NonNegativeInt
    batches: NonNegativeInt | None  # None when the rows were not batched
    digest: str
    columns: list[Column] = Field(alias="schema")
    arrow_schema: str  # the same for programs: Arrow IPC in base64
    seeds: list[dict[str, Any]]
    tokenizers: list[dict[str, Any]] = Field(default_factory=list)
    report: Report
    fitted: list[File] = Field(default_factory=list)  # named by their paths from this folder
    # Where the output came from. A stored manifest may lack these.
    job: dict[str, Any] | None = None
    inputs: Inputs | None = None
    input_schema: dict[str, str] | None = None  # by the name of each input, encoded as `arrow_schema` is
    versions: dict[str, str] = Field(default_factory=dict)
    created: str | None = None
    shards: list[Shard]

    def to_json(self) -> str:
        return self.model_dump_json(by_alias=True, indent=2) + "\n"

    def decode_schema(self) -> pa.Schema:
        return _decode_schema(self.arrow_schema)

    def decode_input_schema(self) -> dict[str, pa.Schema]:
        return {name: _decode_schema(text) for name, text in (self.input_schema or {}).items()}


def encode_schema(schema: pa.Schema) -> str:
    return base64.b64encode(schema.serialize()).decode()


def _decode_schema(text: str) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text)))


def describe_schema(schema: pa.Schema) -> dict[str, Any]:
    """Return the manifest's two entries for a schema."""
    return {
        "schema": [{"name": field.name, "type": str(field.type)} for field in schema],
        "arrow_schema": encode_schema(schema),
    }


def digest_of(shards: Sequence[Shard]) -> str:
    lines = (f"{file.name} {file.checksum}\n" for shard in shards for file in shard.files)
    return xxhash.xxh3_128_hexdigest("".join(lines).encode())


def checksum_of(store: ReadableStore, path: str) -> str:
    hasher = xxhash.xxh3_128()
    with store.open(path) as file:
        while block := file.read_buffer(8 << 20):
            hasher.update(block)
    return hasher.hexdigest()


def read_manifest(store: ReadableStore, folder: str) -> Manifest:
    if (manifest := read_document(store, f"{folder}/{MANIFEST}", Manifest)) is None:
        raise TensorError(f"{folder} has no {MANIFEST}, so it is not a finished output. Run its job again.")
    return manifest


def read_document(store: ReadableStore, path: str, kind: type[_Document]) -> _Document | None:
    with explained(f"read {path}", "Check the path and its permissions."):
        if (text := read_if_present(store, path)) is None:
            return None
    try:
        content = json.loads(text)
        if (version := content["format_version"]) <= FORMAT_VERSION:
            return kind.model_validate(content)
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
