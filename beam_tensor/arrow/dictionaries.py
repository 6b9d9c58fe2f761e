"""Text as a dictionary of values and an index for each row, in which form it goes from Parquet to `Vocabulary`.

A dictionary holds no null. It may hold a value twice, and values that no row has.
"""

from collections.abc import Collection, Sequence
from itertools import groupby

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from beam_tensor.arrow.ragged import allocate, combined, from_bytes
from beam_tensor.arrow.value_index import ValueIndex
from beam_tensor.kernels.dictionaries import number_used, translate


def with_dictionary_types(schema: pa.Schema, names: Collection[str]) -> pa.Schema:
    fields = (f.with_type(pa.dictionary(pa.int32(), f.type)) if f.name in names else f for f in schema)
    return pa.schema(fields, schema.metadata)


def indices_of(array: pa.Array) -> NDArray[np.integer]:
    """Return the index of each row, or -1 for a null."""
    indices = array.indices.cast(pa.int32()).fill_null(-1) if array.null_count else array.indices
    return np.asarray(indices.to_numpy())


def from_indices(indices: NDArray[np.int32], dictionary: pa.Array, has_nulls: bool) -> pa.Array:
    """Undo `indices_of`. The indices are not checked, so they must be in range."""
    if has_nulls:
        return _encoded(np.maximum(indices, 0), indices < 0, dictionary)
    return _encoded(indices, None, dictionary)


def concatenated(parts: Sequence[pa.Array], shrink: bool = False) -> pa.Array:
    """Join some arrays into one whose dictionary has only the values in use. Arrow would hash every value to do so.

    With `shrink`, the indices get the smallest type that holds them, and a long dictionary loses its repeats.

    >>> joined = concatenated([pa.array(["a", "b"]).dictionary_encode()[1:], pa.array(["c", None]).dictionary_encode()])
    >>> joined.dictionary.to_pylist(), joined.indices.to_pylist()
    (['b', 'c'], [0, 1, None])
    """
    values, renumbered, count = [], [], 0
    for _, neighbours in groupby(parts, _dictionary_key):
        sharing = list(neighbours)
        dictionary, indices = sharing[0].dictionary, np.concatenate(list(map(indices_of, sharing)), dtype=np.int32)
        new, used = number_used(indices, len(dictionary), count)
        values.append(dictionary if len(used) == len(dictionary) else dictionary.take(used))
        renumbered.append((indices, new))
        count += len(used)
    dictionary, rows = values[0] if len(values) == 1 else pa.concat_arrays(values), sum(map(len, parts))
    if shrink and count > rows // 2:  # as after plain pages, which have a value for each row
        dictionary, numbers = _distinct(dictionary)
        for _, new in renumbered:
            translate(new, numbers, -1, new)
    count = len(dictionary)
    dtype = np.int32 if not shrink or count > 1 << 16 else np.uint16 if count > 1 << 8 else np.uint8
    out, start = allocate((rows,), dtype), 0
    for some, new in renumbered:
        translate(some, new, 0, out[start : start + len(some)])
        start += len(some)
    is_null = np.concatenate([some < 0 for some, _ in renumbered]) if any(p.null_count for p in parts) else None
    return _encoded(out, is_null, dictionary)


def with_own_dictionaries(table: pa.Table) -> pa.Table:
    """Give each encoded column one small dictionary, in place of those of the row groups that it was read from."""
    columns = [
        concatenated(column.chunks or [combined(column)], shrink=True) if _is_dictionary(column) else column
        for column in table.columns
    ]
    return _with_columns(table, columns)


def without_dictionaries(table: pa.Table) -> tuple[pa.Table, dict[int, pa.Array]]:
    """Return the table with indices in place of its encoded columns, and their dictionaries by the column's number."""
    columns, dictionaries = table.columns, {}
    for index, column in enumerate(columns):
        if _is_dictionary(column):
            array = combined(column)
            columns[index], dictionaries[index] = array.indices, array.dictionary
    return _with_columns(table, columns) if dictionaries else table, dictionaries


def with_dictionaries(table: pa.Table, dictionaries: dict[int, pa.Array]) -> pa.Table:
    """Undo `without_dictionaries`."""
    columns = table.columns
    for index, dictionary in dictionaries.items():
        columns[index] = pa.DictionaryArray.from_arrays(combined(columns[index]), dictionary, safe=False)
    return _with_columns(table, columns) if dictionaries else table


def _distinct(values: pa.Array) -> tuple[pa.Array, NDArray[np.int32]]:
    """Return the values without their repeats, and the place of each among those."""
    firsts = ValueIndex(values).firsts
    numbers, used = number_used(firsts, len(values), 0)
    translate(firsts, numbers, -1, firsts)
    return values.take(used), firsts


def _encoded(indices: NDArray[np.integer], is_null: NDArray[np.bool_] | None, dictionary: pa.Array) -> pa.Array:
    type = pa.from_numpy_dtype(indices.dtype)
    array = from_bytes(indices, type) if is_null is None else pa.array(indices, mask=is_null)
    return pa.DictionaryArray.from_arrays(array, dictionary, safe=False)


def _is_dictionary(column: pa.ChunkedArray) -> bool:
    return bool(pa.types.is_dictionary(column.type))


def _dictionary_key(array: pa.Array) -> tuple[int, ...]:
    dictionary = array.dictionary
    return dictionary.offset, len(dictionary), *(b.address for b in dictionary.buffers() if b is not None)


def _with_columns(table: pa.Table, columns: Sequence[pa.Array | pa.ChunkedArray]) -> pa.Table:
    fields = (field.with_type(column.type) for field, column in zip(table.schema, columns, strict=True))
    return pa.Table.from_arrays(columns, schema=pa.schema(fields, table.schema.metadata))
