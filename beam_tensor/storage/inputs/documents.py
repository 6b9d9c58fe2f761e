"""Reading plain text, with a row for each file."""

import codecs
from collections.abc import Iterator

import pyarrow as pa

from beam_tensor.arrow.limits import MAX_ROW_BYTES, format_bytes
from beam_tensor.errors import TensorError
from beam_tensor.storage.inputs.bad_rows import with_faults
from beam_tensor.storage.inputs.compression import USUAL_COMPRESSION, codec_of, decompressed
from beam_tensor.storage.inputs.fragments import FileMetadata, FileSource, Fragment, ParallelMap
from beam_tensor.storage.inputs.lines import NOT_UTF8, SCHEMA

_READ_BYTES = 1 << 20


def describe(file: FileSource, fragment_bytes: int, map: ParallelMap) -> FileMetadata:
    return FileMetadata(SCHEMA, [Fragment(0, 0, 1, file.size * (USUAL_COMPRESSION if codec_of(file.path) else 1))])


def read(
    file: FileSource, schema: pa.Schema, locator: int, skip: int, rows: int, piece_bytes: int
) -> Iterator[pa.Table]:
    content = bytearray()
    with decompressed(file) as stream:
        while more := stream.read(_READ_BYTES):
            content += more
            if len(content) > MAX_ROW_BYTES:
                limit = format_bytes(MAX_ROW_BYTES)
                raise TensorError(
                    f"It is longer than the limit of {limit} for a row. Split it, or set `format` to text."
                )
    try:
        texts = pa.array([bytes(content).removeprefix(codecs.BOM_UTF8)]).cast(pa.string())
    except pa.ArrowInvalid as error:
        if not file.options.drops_bad_rows:
            raise TensorError("It is not in UTF-8. Save it as UTF-8, or narrow the input with a glob.") from error
        yield with_faults(pa.table([[None]], schema=SCHEMA), {0: NOT_UTF8}, {})
    else:
        yield pa.table([texts], schema=SCHEMA)
