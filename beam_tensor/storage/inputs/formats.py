"""Telling input formats apart, and naming the file when one cannot be read."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from beam_tensor.errors import TensorError
from beam_tensor.storage.inputs import csv, documents, ipc, ipc_metadata, jsonl, lines, parquet, shards, tfrecord
from beam_tensor.storage.inputs.compression import suffix_of
from beam_tensor.storage.inputs.fragments import FileSource, InputFormat, TextFormat
from beam_tensor.storage.inputs.listing import printable

TEXT_FORMATS: dict[str, TextFormat] = {"jsonl": jsonl, "csv": csv, "text": lines, "tfrecord": tfrecord}
# Each of their rows names its own columns, so a file may have some that were not seen while planning.
KEYED_FORMATS = ("jsonl", "tfrecord")
_READ_AS = {"tsv": "csv", "json": "jsonl"}
TEXT_SUFFIXES = (*jsonl.SUFFIXES, *csv.SUFFIXES)
FORMATS: dict[str, InputFormat] = {
    "parquet": parquet,
    "arrow": ipc,
    "shard": shards,
    "documents": documents,
    **TEXT_FORMATS,
}


def format_of(file: FileSource) -> str:
    if file.options.format:
        return _READ_AS.get(file.options.format, file.options.format)
    if shards.is_shard(file):
        return "shard"
    with file.open() as source:
        head = source.read(8)
    suffix = suffix_of(file.path)
    # A header may well begin with PAR1, but no text goes on as Parquet does.
    if head.startswith(parquet.MAGIC) and not (suffix in csv.SUFFIXES and head.decode("latin-1")[4:5].isprintable()):
        return "parquet"
    if head.startswith((ipc_metadata.FILE_MAGIC + b"\0", ipc_metadata.STREAM_MAGIC)):
        return "arrow"
    if suffix in jsonl.SUFFIXES:
        return "jsonl"
    if suffix in csv.SUFFIXES or file.options.csv:
        return "csv"
    if tfrecord.has_its_name(file.path):
        return "tfrecord"
    if not head:
        raise TensorError("It is empty. Remove it, or narrow the input with a glob.")
    raise TensorError(
        "It is not Parquet, Arrow, JSON Lines (.jsonl) or CSV (.csv, .tsv). Remove it, or narrow the input with a "
        "glob. For text under another name, set `format` to jsonl, csv or tsv. For plain text, set it to text "
        "(a row for each line) or documents (a row for each file). For TFRecord, set it to tfrecord."
    )


@contextmanager
def reading(path: str) -> Iterator[None]:
    """Put the file's name on whatever goes wrong."""
    try:
        yield
    except TensorError as error:
        raise TensorError(f"Cannot read {printable(path)}. {error}") from error
    except pa.ArrowNotImplementedError as error:
        raise TensorError(
            f"Cannot read {printable(path)}: pyarrow lacks support ({error}). Leave that column out."
        ) from error
    except MemoryError:
        raise
    except (OSError, UnicodeDecodeError, pa.ArrowException) as error:
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        mend = (
            "Check the path and its permissions"
            if getattr(error, "errno", None)
            else "If it is damaged or cut short, write it again or remove it"
        )
        raise TensorError(printable(f"Cannot read {path}: {reason}. {mend}.")) from error
