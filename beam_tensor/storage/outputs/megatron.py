"""Shards as Megatron's indexed data sets: the tokens end to end in `.bin`, and where each document lies in `.idx`."""

import struct
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from beam_tensor.arrow.ragged import Indices, as_lists, as_ragged, combined, lengths_of, offsets_of
from beam_tensor.arrow.schemas import is_sequence
from beam_tensor.chunks import marks
from beam_tensor.errors import TensorError
from beam_tensor.storage.outputs.blocks import Block, Pieces, read_range

# The magic and version, the type's code, and the counts of sequences and of document edges.
_HEADER = struct.Struct("<9sQBQQ")
_MAGIC, _VERSION = b"MMIDIDX\0\0", 1
_CODES = {pa.uint8(): 1, pa.int8(): 2, pa.int16(): 3, pa.int32(): 4, pa.int64(): 5, pa.uint16(): 8}


def stored_schema(table: pa.Table) -> pa.Schema:
    """Megatron has no wide unsigned types."""
    return pa.schema(
        field.with_type(pa.large_list(pa.int64()))
        if is_sequence(field.type) and field.type.value_type in (pa.uint32(), pa.uint64())
        else field
        for field in table.schema
    )


def write_tokens(table: pa.Table, batches: Indices | None, sink: pa.NativeFile) -> None:
    documents = _documents(table, batches)
    if len(tokens := as_ragged(documents).items):
        if tokens.null_count:
            raise _refusal(f"column {table.column_names[0]!r} has null items", "Fill them first")
        sink.write(tokens.to_numpy())


def write_index(table: pa.Table, batches: Indices | None, sink: pa.NativeFile) -> None:
    lengths = lengths_of(_documents(table, batches))
    sink.write(index_of(lengths, _token_type(stored_schema(table).field(0))))


def index_of(lengths: Indices, type: pa.DataType) -> bytes:
    """Return the index of documents that are one sequence each."""
    header = _header(len(lengths), type)
    pointers = offsets_of(lengths)[:-1] * type.byte_width
    return b"".join([header, lengths.astype("<i4").data, pointers.data, np.arange(len(lengths) + 1, dtype="<i8").data])


def join_tokens(pieces: Pieces, schema: pa.Schema, sink: pa.NativeFile) -> None:
    for piece in pieces:
        sink.write(piece.read(".bin"))


def join_index(pieces: Pieces, schema: pa.Schema, sink: pa.NativeFile) -> None:
    """Write what `index_of` gives for all the pieces' documents, one part of one piece at a time."""
    type = _token_type(schema.field(0))
    sink.write(_header(sum(piece.rows for piece in pieces), type))
    for piece in pieces:
        sink.write(piece.read(".idx").slice(_HEADER.size, 4 * piece.rows))
    tokens = 0
    for piece in pieces:
        lengths = np.frombuffer(piece.read_range(".idx", _HEADER.size, 4 * piece.rows), "<i4")
        starts = tokens + offsets_of(lengths.astype(np.int64))
        sink.write(starts[:-1] * type.byte_width)
        tokens = starts.item(-1)
    documents = 0
    for piece in pieces:
        sink.write(np.arange(documents, documents + piece.rows, dtype="<i8"))
        documents += piece.rows
    sink.write(struct.pack("<q", documents))


def read(files: Sequence[pa.NativeFile], schema: pa.Schema) -> pa.Table:
    return read_block(files, schema, Block(0, 0, _count_documents(files[1], _token_type(schema.field(0))), 0))


def read_block(files: Sequence[pa.NativeFile], schema: pa.Schema, block: Block) -> pa.Table:
    """Any run of documents can be read, whether or not it was written as a block."""
    data, index = files
    field, type = schema.field(0), _token_type(schema.field(0))
    documents, stop = _count_documents(index, type), block.start + block.rows
    if stop > documents:
        raise pa.ArrowInvalid("its index has fewer documents than the manifest lists")
    lengths = np.frombuffer(read_range(index, _HEADER.size + 4 * block.start, 4 * block.rows), "<i4").astype(np.int64)
    # A document ends where the next one starts, and the last one at the end of the file.
    pointers_at, count = _HEADER.size + 4 * documents + 8 * block.start, min(stop + 1, documents) - block.start
    edges = np.frombuffer(read_range(index, pointers_at, 8 * count), "<i8")
    edges = np.append(edges, data.size()) if stop == documents else edges
    is_shifted = block.start == 0 and edges[0] != 0
    if is_shifted or (lengths < 0).any() or (np.diff(edges) != lengths * type.byte_width).any():
        raise pa.ArrowInvalid("its index does not describe its tokens")
    content = read_range(data, edges.item(0), edges.item(-1) - edges.item(0))
    tokens = pa.Array.from_buffers(type, content.size // type.byte_width, [None, content])
    if pa.types.is_null(field.type.value_type):
        tokens = pa.nulls(0)
    if pa.types.is_fixed_size_list(field.type):
        return pa.table([pa.FixedSizeListArray.from_arrays(tokens, type=field.type)], schema=schema)
    return pa.table([as_lists(tokens, lengths, field.type)], schema=schema)


def _header(documents: int, type: pa.DataType) -> bytes:
    return _HEADER.pack(_MAGIC, _VERSION, _CODES[type], documents, documents + 1)


def _count_documents(index: pa.NativeFile, type: pa.DataType) -> int:
    # Each document has a length, a pointer and an edge, and one more edge closes the last.
    documents, rest = divmod(index.size() - _HEADER.size - 8, 4 + 8 + 8)
    if documents < 0 or rest:
        raise pa.ArrowInvalid("its index is cut short")
    if read_range(index, 0, _HEADER.size).to_pybytes() != _header(documents, type):
        raise pa.ArrowInvalid("its index does not describe its tokens")
    return int(documents)


def _documents(table: pa.Table, batches: Indices | None) -> pa.Array:
    if table.num_columns != 1:
        raise _refusal(f"the rows have the columns {table.column_names}", "Keep only the tokens, with `Select`")
    field, documents = table.field(0), combined(table.column(0))
    if not is_sequence(field.type) or not pa.types.is_integer(_token_type(field)):
        raise _refusal(f"column {field.name!r} has type {field.type}", "Tokenize it first")
    if any(marks.mark_of(field, mark) is not None for mark in (marks.LEVELS, marks.SEGMENTS)):
        raise _refusal(f"column {field.name!r} has padding, which would be trained on", "Leave out `Pad` and `Pack`")
    if batches is not None:
        raise _refusal("the rows are batched, and Megatron makes its own batches", "Leave out `Batch` and `Bucket`")
    if documents.null_count:
        raise _refusal(f"column {field.name!r} has null rows", "Drop them first, with `Filter`")
    return documents


def _token_type(field: pa.Field) -> pa.DataType:
    return pa.int32() if pa.types.is_null(field.type.value_type) else field.type.value_type  # lists that are all empty


def _refusal(why: str, mend: str) -> TensorError:
    return TensorError(
        f"WriteTensors: megatron holds one column of lists of integers, but {why}. {mend}, or choose another `format`."
    )
