"""Shards as safetensors: one tensor for each column, with the rows along its first axis.

A struct gives `column.field` for each field. Lists whose lengths vary are stored end to end, beside `column.offsets`
(`column.offsets.1` for the next level in, and so on).
"""

import base64
import json
from collections.abc import Iterator, Sequence
from functools import partial
from string import ascii_uppercase
from typing import Any

import numpy as np
import pyarrow as pa
import safetensors.numpy
from numpy.typing import NDArray

from beam_tensor.arrow.bfloat16 import as_bfloat16, is_bfloat16
from beam_tensor.arrow.ragged import Indices, as_ragged, combined, offsets_of
from beam_tensor.arrow.schemas import is_ragged
from beam_tensor.errors import TensorError
from beam_tensor.storage.outputs.blocks import Block, Pieces, read_range

_METADATA = "__metadata__"
# The only key of the file's metadata, because the library writes several keys in no fixed order.
_KEY = "beam_tensor"


def write(table: pa.Table, batches: Indices | None, sink: pa.NativeFile) -> None:
    tensors: dict[str, NDArray[Any]] = {}
    for field, column in zip(table.schema, table.columns, strict=True):
        for name, tensor in _tensors(field, field.name, combined(column), (table.num_rows,), 0):
            if name in tensors or name == _METADATA:
                raise _refusal(field, f"since the name {name!r} is taken", "Rename it")
            tensors[name] = tensor
    sink.write(safetensors.numpy.save(tensors, _describe(table.schema, table.num_rows)))


def join(pieces: Pieces, schema: pa.Schema, sink: pa.NativeFile) -> None:
    """Join each tensor along its first axis. The library would need all of them in memory."""
    headers = [_Header(pa.BufferReader(piece.read(".safetensors"))) for piece in pieces]
    offsets = {name for field in schema for name in _offsets_names(field.name, field.type, 0)}
    # The library's order, with the widest types first, keeps every tensor aligned.
    names = sorted(headers[0].tensors, key=lambda name: (-_item_bytes(headers[0].tensors[name]["dtype"]), name))
    entries: dict[str, Any] = {}
    at = 0
    for name in names:
        # Joined offsets have one leading zero, where each piece has its own.
        zeros, first = (len(pieces) - 1) * (name in offsets), headers[0].tensors[name]
        length = sum(header.tensors[name]["shape"][0] for header in headers) - zeros
        size = sum(header.place(name)[1] for header in headers) - 8 * zeros
        entries[name] = {**first, "shape": [length, *first["shape"][1:]], "data_offsets": [at, at + size]}
        at += size
    text = json.dumps({_METADATA: _describe(schema, sum(piece.rows for piece in pieces)), **entries}).encode()
    text += b" " * (-len(text) % 8)
    sink.write(len(text).to_bytes(8, "little") + text)
    for name in names:
        items = 0
        if name in offsets:
            sink.write(bytes(8))
        for piece, header in zip(pieces, headers, strict=True):
            data = piece.read_range(".safetensors", *header.place(name))
            if name in offsets:
                edges = np.frombuffer(data, np.int64) + items
                data, items = edges[1:], edges.item(-1)
            sink.write(data)


def read(files: Sequence[pa.NativeFile], schema: pa.Schema) -> pa.Table:
    return read_block(files, schema, None)


def read_block(files: Sequence[pa.NativeFile], schema: pa.Schema, block: Block | None) -> pa.Table:
    # The library copies each tensor that it reads, where these slices leave a mapped file on disk.
    try:
        header = _Header(files[0])
        start, rows = (block.start, block.rows) if block else (0, header.description["rows"])
        columns = [_array(files[0], header, field.name, field.type, start, rows, 0) for field in schema]
        return pa.Table.from_arrays(columns, schema=schema.with_metadata(header.description["metadata"]))
    except (ValueError, LookupError, OverflowError, TypeError) as error:
        raise pa.ArrowInvalid("Its header does not describe a safetensors shard") from error


class _Header:
    def __init__(self, file: pa.NativeFile) -> None:
        size = int.from_bytes(read_range(file, 0, 8), "little")
        self.tensors = json.loads(read_range(file, 8, size).to_pybytes())
        self.description = json.loads(self.tensors.pop(_METADATA)[_KEY])
        self._data_start = 8 + size

    def place(self, name: str) -> tuple[int, int]:
        """Return where a tensor starts in the file, and its size."""
        begin, end = self.tensors[name]["data_offsets"]
        return self._data_start + begin, end - begin


def _describe(schema: pa.Schema, rows: int) -> dict[str, str]:
    notes = {key.decode(): value.decode() for key, value in (schema.metadata or {}).items()}
    encoded = base64.b64encode(schema.remove_metadata().serialize()).decode()
    return {_KEY: json.dumps({"rows": rows, "metadata": notes, "arrow_schema": encoded})}


def _item_bytes(dtype: str) -> int:
    """
    >>> _item_bytes("BF16"), _item_bytes("BOOL")
    (2, 1)
    """
    return int(dtype.lstrip(ascii_uppercase) or 8) // 8


def _tensors(
    column: pa.Field, name: str, array: pa.Array, shape: tuple[int, ...], level: int
) -> Iterator[tuple[str, NDArray[Any]]]:
    """Yield the named tensors that hold `array`, whose entries make up `shape`, below `level` ragged lists."""
    type = array.type
    if array.null_count:
        raise _refusal(column, "which has nulls", "Fill them first, leave it out")
    if isinstance(type, pa.BaseExtensionType):
        yield from _tensors(column, name, array.storage, shape, level)
    elif pa.types.is_struct(type):
        for field, child in zip(type, array.flatten(), strict=True):
            yield from _tensors(column, f"{name}.{field.name}", child, shape, level)
    elif pa.types.is_fixed_size_list(type):
        yield from _tensors(column, name, array.flatten(), (*shape, type.list_size), level)
    elif is_ragged(type):
        items, lengths = as_ragged(array)
        yield _offsets_name(name, level), offsets_of(lengths)
        yield from _tensors(column, name, items, (len(items),), level + 1)
    elif pa.types.is_null(type) and level:  # lists that are all empty
        yield name, np.zeros(shape, np.uint8)
    elif pa.types.is_temporal(type) and type.bit_width <= 64:
        yield name, array.view(f"int{type.bit_width}").to_numpy().reshape(shape)
    elif pa.types.is_integer(type) or pa.types.is_floating(type) or pa.types.is_boolean(type):
        values = array.to_numpy(zero_copy_only=False).reshape(shape)
        yield name, as_bfloat16(values) if is_bfloat16(column) else values
    else:
        raise _refusal(column, "only numbers, bools and times", "Leave it out")


def _array(
    file: pa.NativeFile, header: _Header, name: str, type: pa.DataType, start: int, count: int, level: int
) -> pa.Array:
    """The inverse of `_tensors`, for `count` entries of an array from `start` on."""
    inner = partial(_array, file, header)

    def cells(name: str, width: int, count: int) -> pa.Buffer:
        at, size = header.place(name)
        if not 0 <= start * width <= (start + count) * width <= size:
            raise ValueError(f"{name} is too short")
        return read_range(file, at + start * width, count * width)

    if isinstance(type, pa.BaseExtensionType):
        return pa.ExtensionArray.from_storage(type, inner(name, type.storage_type, start, count, level))
    if pa.types.is_struct(type):
        children = [inner(f"{name}.{field.name}", field.type, start, count, level) for field in type]
        return pa.Array.from_buffers(type, count, [None], children=children)
    if pa.types.is_fixed_size_list(type):
        items = inner(name, type.value_type, start * type.list_size, count * type.list_size, level)
        return pa.Array.from_buffers(type, count, [None], children=[items])
    if is_ragged(type):
        offsets = np.frombuffer(cells(_offsets_name(name, level), 8, count + 1), np.int64)
        first = offsets.item(0)
        items = inner(name, type.value_type, first, offsets.item(-1) - first, level + 1)
        lists = pa.LargeListArray if pa.types.is_large_list(type) else pa.ListArray
        return lists.from_arrays(offsets - first, items, type)
    if pa.types.is_null(type):
        return pa.nulls(count)
    if pa.types.is_boolean(type):
        return pa.array(np.frombuffer(cells(name, 1, count), bool))
    return pa.Array.from_buffers(type, count, [None, cells(name, type.byte_width, count)])


def _offsets_names(name: str, type: pa.DataType, level: int) -> Iterator[str]:
    """Yield the names of a column's tensors of offsets. A name alone does not tell: a field may be called `offsets`."""
    if isinstance(type, pa.BaseExtensionType):
        yield from _offsets_names(name, type.storage_type, level)
    elif pa.types.is_struct(type):
        for field in type:
            yield from _offsets_names(f"{name}.{field.name}", field.type, level)
    elif pa.types.is_fixed_size_list(type):
        yield from _offsets_names(name, type.value_type, level)
    elif is_ragged(type):
        yield _offsets_name(name, level)
        yield from _offsets_names(name, type.value_type, level + 1)


def _offsets_name(name: str, level: int) -> str:
    return f"{name}.offsets" + (f".{level}" if level else "")


def _refusal(column: pa.Field, why: str, mend: str) -> TensorError:
    return TensorError(
        f"WriteTensors: safetensors cannot hold column {column.name!r} of type {column.type}, {why}. "
        f"{mend}, or set `format` to parquet or arrow."
    )
