"""Bringing rows with equal keys together, for `Group` and `Dedup`.

A key stands for itself as a hash of 128 bits. Among a trillion keys, two share one with a chance of 1 in 10^15.
`Group` orders its rows by that hash, so it must never change.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_tensor.arrow.ragged import Indices, combined, from_bytes
from beam_tensor.arrow.row_hash import hash_values
from beam_tensor.arrow.value_index import ValueIndex
from beam_tensor.chunks import marks
from beam_tensor.chunks.accounting import Mask, remove_rows
from beam_tensor.chunks.chunk import PRIVATE, Chunk
from beam_tensor.chunks.tally import Fate
from beam_tensor.kernels.hashing import Words
from beam_tensor.kernels.ordering import sort_into_buckets, sort_runs

_HALVES = HIGH, LOW = f"{PRIVATE}hash.high", f"{PRIVATE}hash.low"
_ROWS_PER_BUCKET = 4
_TEXTS = (pa.string(), pa.large_string())


def without_filler(chunk: Chunk) -> Chunk:
    """Remove the rows that filled up the last batch of an earlier output. Their keys are made up."""
    if not marks.has_row_mask(chunk.table.schema):
        return chunk
    return remove_rows(chunk, column_of(chunk.table, marks.ROW_MASK) == 0, Fate.DROPPED)


def column_of(table: pa.Table, name: str) -> np.ndarray:
    return np.asarray(combined(table.column(name)))


def hash_keys(columns: Sequence[pa.Array]) -> dict[str, Words]:
    """Return the two halves of each row's hash, by the names that they travel under.

    Integers hash alike whatever their width. A null equals a null, a NaN a NaN, and -0.0 equals 0.0.
    """
    return {half: hash_half(columns, half) for half in _HALVES}


def hash_half(columns: Sequence[pa.Array], half: str) -> Words:
    hashes = []
    for index, column in enumerate(map(_one_spelling, columns)):
        hashes.append(hash_values(column, seed=2 * index + _HALVES.index(half)))
        if column.null_count:  # or a null would hash as one particular integer does
            hashes[-1] *= np.asarray(column.is_valid())
    return reduce(np.add, hashes)


def rank_keys(columns: Sequence[pa.Array]) -> Indices:
    """Number the distinct keys from 0 in the order of their hashes, and return each row's number."""
    key, *others = columns
    if others or key.null_count or not (pa.types.is_integer(key.type) or key.type in _TEXTS):
        return rank_hashes(*hash_keys(columns).values())
    encoded = key.dictionary_encode()  # three times as fast as a ValueIndex, when most keys are repeats
    return _ranks(*hash_keys([encoded.dictionary]).values()).take(encoded.indices.to_numpy())


def rank_hashes(high: Words, low: Words) -> Indices:
    """Only the first row of each value is sorted."""
    firsts = ValueIndex(from_bytes(np.column_stack([high, low]), pa.binary(16))).firsts
    distinct, ranks = np.flatnonzero(firsts == np.arange(len(high), dtype=np.int32)), np.empty(len(high), np.int64)
    ranks[distinct] = _ranks(high[distinct], low[distinct])
    return ranks.take(firsts)


def _ranks(high: Words, low: Words) -> Indices:
    (rows, offsets), ranks = sort_by_key(high, low), np.empty(len(high), np.int64)
    ranks[rows] = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    return ranks


def sort_by_key(high: Words, low: Words) -> tuple[Indices, Indices]:
    """Return the rows in the stable order of their hashes, and the offsets of each key's run among them."""
    least, most = (int(high.min()), int(high.max())) if len(high) else (0, 0)
    shift = max(0, (most - least).bit_length() - (len(high) // _ROWS_PER_BUCKET).bit_length() - 1)
    buckets = (high - np.uint64(least)) >> np.uint64(shift)
    rows, offsets = sort_into_buckets(buckets.view(np.int64), ((most - least) >> shift) + 1)
    return rows, run_offsets(sort_runs(rows, offsets, high, low))


def run_offsets(begins: Mask) -> Indices:
    return np.append(np.flatnonzero(begins), len(begins))


def _one_spelling(column: pa.Array) -> pa.Array:
    if not pa.types.is_floating(column.type):
        return column
    numbers = pc.add(column.cast(pa.float64()), 0.0)
    return pc.if_else(pc.is_nan(numbers), np.nan, numbers)
