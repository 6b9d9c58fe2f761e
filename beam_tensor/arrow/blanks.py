"""Pad values, as Arrow arrays of one item."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from beam_tensor.arrow.bfloat16 import is_bfloat16
from beam_tensor.arrow.ragged import from_bytes
from beam_tensor.arrow.schemas import is_ragged
from beam_tensor.errors import TensorError, suggest
from beam_tensor.ops.dtypes import resolve_dtype
from beam_tensor.ops.values import cast_exactly

_TEXTS = (pa.string(), pa.large_string())
_BINARIES = (pa.binary(), pa.large_binary())


def values_by_column(argument: str, value: Any, columns: Sequence[str]) -> dict[str, Any]:
    """Spread one value over the columns, or check a mapping from column to value."""
    if not isinstance(value, Mapping):
        return dict.fromkeys(columns, value)
    for name in value:
        if name not in columns:
            raise TensorError(f"{argument} names {name!r}, which is not in `columns`. {suggest(str(name), columns)}")
    return {name: value.get(name) for name in columns}


def blank_for(step: str, field: pa.Field, type: pa.DataType, value: Any, argument: str = "value") -> pa.Array:
    """Return `value` as one item of a column, whose items are of `type`."""
    try:
        return blank(type, value, is_bfloat16(field))
    except (ValueError, TypeError, OverflowError, pa.ArrowException) as error:
        raise TensorError(
            f"{step}: column {field.name!r} holds {type} items, and {value!r} is not one: {str(error).rstrip('.')}. "
            f"Set `{argument}` to one that is."
        ) from error


def blank(type: pa.DataType, value: Any = None, bfloat16: bool = False) -> pa.Array:
    """Return an array of one item that is exactly `value`, or else the type's zero.

    A scalar fills a whole frame or struct.

    >>> blank(pa.struct([("id", pa.int8()), ("kind", pa.string())]), {"id": -1}).to_pylist()
    [{'id': -1, 'kind': ''}]
    """
    if isinstance(type, pa.BaseExtensionType):
        return pa.ExtensionArray.from_storage(type, blank(type.storage_type, value, bfloat16))
    if pa.types.is_fixed_size_list(type):
        return pa.FixedSizeListArray.from_arrays(_step(type, value, bfloat16), type=type)
    if pa.types.is_struct(type):
        values = value if isinstance(value, Mapping) else dict.fromkeys(type.names, value)
        if unknown := [name for name in values if name not in type.names]:
            raise ValueError(f"there is no field {unknown[0]!r}. {suggest(str(unknown[0]), type.names)}")
        return pa.StructArray.from_arrays([blank(f.type, values.get(f.name)) for f in type], fields=list(type))
    if value is None:
        return _zero(type)
    if pa.types.is_integer(type) or pa.types.is_floating(type) or pa.types.is_boolean(type):
        number = cast_exactly(
            value, resolve_dtype("bfloat16") if bfloat16 else pa.array([], type).to_numpy(False).dtype
        )
        if number.size != 1:
            raise ValueError("a single number is needed")
        if pa.types.is_floating(type) or bfloat16:
            _refuse_overflow(value, number)
        return pa.array(number.reshape(1)) if pa.types.is_boolean(type) else from_bytes(number.reshape(1), type)
    if type in _TEXTS and not isinstance(value, str):
        raise TypeError("a string is needed")
    return pa.array([value], type)


def _refuse_overflow(value: Any, number: np.ndarray) -> None:
    if np.isinf(number.astype(np.float64)).all() and np.isfinite(np.asarray(value, np.float64)).all():
        raise OverflowError(f"{number.dtype} would make it {number.item()}")


def repeat(item: pa.Array, times: int) -> pa.Array:
    return pa.repeat(item[0], times) if times else item[:0]


def _step(type: pa.FixedSizeListType, value: Any, bfloat16: bool) -> pa.Array:
    if not isinstance(value, list | tuple) and not np.ndim(value):
        return repeat(blank(type.value_type, value, bfloat16), type.list_size)
    if len(value) != type.list_size:
        raise ValueError(f"a time step has {type.list_size} entries, not {len(value)}")
    return pa.concat_arrays([blank(type.value_type, entry, bfloat16) for entry in value])


def _zero(type: pa.DataType) -> pa.Array:
    if type in _TEXTS or type in _BINARIES:
        return pa.array([b""], type)
    if is_ragged(type) or pa.types.is_map(type):
        return pa.array([[]], type)
    if pa.types.is_null(type) or pa.types.is_union(type):
        return pa.nulls(1, type)
    return pa.Array.from_buffers(type, 1, [None, pa.py_buffer(bytes(-(-type.bit_width // 8)))])
