"""Rows as `tf.train.Example`s in TFRecord's framing, and back. The kernels are imported late, since they load Numba.

A feature is one flat list of int64, float32 or bytes. A value that is no list is a list of one item, fixed-size lists
inside a row are flattened, and a null is left out.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_tensor.arrow.byte_strings import Bytes, as_strings, open_strings
from beam_tensor.arrow.conform import conform_array
from beam_tensor.arrow.ragged import Indices, allocate, as_ragged, combined, offsets_of, sum_runs
from beam_tensor.arrow.schemas import is_sequence
from beam_tensor.errors import TensorError

_STRINGS = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary(), pa.null())
# More than the tags, lengths and checksums around one feature, or around one record.
_FRAME_BYTES = 64


def encode(table: pa.Table) -> Bytes:
    from beam_tensor.kernels import tfrecord

    nothing = pa.scalar(b"", pa.large_binary())
    entries = [_entries(field, combined(column)) for field, column in zip(table.schema, table.columns, strict=True)]
    data, offsets = open_strings(pc.binary_join_element_wise(*entries or [pa.repeat(nothing, len(table))], nothing))
    out = allocate((len(data) + _FRAME_BYTES * len(table),))
    return out[: tfrecord.write_records(data, offsets, out)]


def decode(content: pa.Buffer, schema: pa.Schema) -> pa.Table:
    from beam_tensor.storage.examples import Examples, whole_records

    data = np.frombuffer(memoryview(content).toreadonly(), np.uint8)
    edges, _ = whole_records(data)
    examples = Examples(data, edges)
    if edges[-1] < len(data) or not examples.is_example.all():
        raise pa.ArrowInvalid("a record is cut short or fails its checksum")
    columns = [_restored(examples.lists(field.name, _kind_of(field)), field.type) for field in schema]
    return pa.Table.from_arrays(columns, schema=schema)


def _entries(field: pa.Field, array: pa.Array) -> pa.Array:
    """Return each row's entry in the map of features."""
    from beam_tensor.kernels import tfrecord

    kind, key = _kind_of(field), np.frombuffer(field.name.encode(), np.uint8)
    items, lengths = _flattened(field.name, array)
    offsets, edges = offsets_of(lengths), np.zeros(len(array) + 1, np.int64)
    if kind == tfrecord.FLOATS:
        packed, edges = items.cast(pa.float32()).to_numpy().view(np.uint8), 4 * offsets
    elif kind == tfrecord.INTEGERS:
        packed = allocate((tfrecord.MAX_VARINT_BYTES * len(items),))
        tfrecord.pack_integers(_integers(field.name, items), offsets, packed, edges[1:])
    else:
        data, strings = open_strings(items)
        packed = allocate((len(data) + (1 + tfrecord.MAX_VARINT_BYTES) * len(items),))
        tfrecord.pack_strings(data, strings, offsets, packed, edges[1:])
    packed.flags.writeable = False  # so that the kernel is compiled for only one kind of array
    out, ends = allocate((edges.item(-1) + (len(key) + _FRAME_BYTES) * len(array),)), np.zeros_like(edges)
    tfrecord.write_entries(key, kind, packed, edges, array.is_valid().to_numpy(zero_copy_only=False), out, ends[1:])
    return as_strings(out, ends, pa.large_binary())


def _kind_of(field: pa.Field) -> int:
    from beam_tensor.kernels import tfrecord

    type = _plain(field.type)
    type = _plain(type.value_type) if is_sequence(type) else type
    while pa.types.is_fixed_size_list(type):
        type = _plain(type.value_type)
    if type in _STRINGS or pa.types.is_fixed_size_binary(type):
        return tfrecord.BYTES
    if type in (pa.float16(), pa.float32()):
        return tfrecord.FLOATS
    if pa.types.is_integer(type) or pa.types.is_boolean(type) or pa.types.is_temporal(type):
        return tfrecord.INTEGERS
    if type == pa.float64():
        raise _refusal(field.name, "is float64, and TFRecord has only float32", "Cast it to FLOAT with `Compute`")
    mend = "Pad it" if is_sequence(type) else "Give its parts columns of their own with `Compute`"
    raise _refusal(field.name, f"is {field.type}, and a feature is a flat list of numbers or strings", mend)


def _flattened(name: str, array: pa.Array) -> tuple[pa.Array, Indices]:
    """Return the innermost items, and how many each row has."""
    array = getattr(array, "storage", array)
    if not is_sequence(array.type):
        return array.drop_null(), array.is_valid().to_numpy(zero_copy_only=False).astype(np.int64)
    inner, lengths = as_ragged(array)
    if inner.null_count:
        raise _refusal(name, "has null items, which TFRecord lacks", "Fill them with `Compute`")
    if not is_sequence(_plain(inner.type)):
        return getattr(inner, "storage", inner), lengths
    items, inner_lengths = _flattened(name, inner)
    return items, sum_runs(inner_lengths, lengths)


def _integers(name: str, items: pa.Array) -> Indices:
    if items.type == pa.int32():  # the usual type of ids, which is worth a kernel of its own
        return np.asarray(items.to_numpy())
    try:
        return np.asarray(items.view(_count_type(items.type)).cast(pa.int64()).to_numpy())
    except pa.ArrowInvalid as error:
        raise _refusal(name, "holds an integer above int64", "Cast it to text with `Compute`") from error


def _restored(lists: pa.Array, type: pa.DataType) -> pa.Array:
    items, lengths = as_ragged(lists)
    if is_sequence(plain := _plain(type)):
        inner, cells = _shaped(items, plain.value_type)
        offsets = pa.array(offsets_of(lengths // max(1, cells)), pa.int32())
        return conform_array(pa.ListArray.from_arrays(offsets, inner, mask=lists.is_null()), type)
    places = pa.array(offsets_of(lengths)[:-1], mask=lengths == 0)
    return conform_array(_shaped(items, plain)[0].take(places), type)


def _shaped(items: pa.Array, type: pa.DataType) -> tuple[pa.Array, int]:
    """Return flat items as values of a type, and how many items each of those has."""
    if pa.types.is_fixed_size_list(type := _plain(type)):
        inner, cells = _shaped(items, type.value_type)
        return pa.FixedSizeListArray.from_arrays(inner, type.list_size), cells * type.list_size
    return pa.nulls(0) if pa.types.is_null(type) else items.cast(_count_type(type)).view(type), 1


def _count_type(type: pa.DataType) -> pa.DataType:
    """A time is written as a count of its unit."""
    return type if not pa.types.is_temporal(type) else pa.int32() if type.bit_width == 32 else pa.int64()


def _plain(type: pa.DataType) -> pa.DataType:
    return getattr(type, "storage_type", type)


def _refusal(name: str, why: str, mend: str) -> TensorError:
    return TensorError(f"WriteTensors: column {name!r} {why}. {mend}, or choose another `format`.")
