"""A seeded hash of keys that is the same in any column type. Seeded output relies on it, so it may never change."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_tensor.arguments import require_columns
from beam_tensor.arrow.ragged import combined
from beam_tensor.arrow.row_hash import hash_values
from beam_tensor.chunks.numeric_ids import require_distinct_ids
from beam_tensor.kernels.hashing import Words
from beam_tensor.streams.seeds import seed_key

_PLAIN_INTEGER = r"^(0|-?[1-9][0-9]{0,19})$"


def stable_hashes(step: str, table: pa.Table, by: Sequence[str], seed: int, purpose: str) -> Words:
    """Return a hash of each row's key. Hashes for different purposes are unrelated, even under one seed."""
    require_columns(step, by, table.schema.names)
    hashes = np.zeros(table.num_rows, np.uint64)
    for index, name in enumerate(by):
        require_distinct_ids(step, table.field(name))
        hashes += _hash_keys(combined(table.column(name)), seed_key(seed, f"{purpose} {index}"))
    return hashes


def _hash_keys(keys: pa.Array, key: int) -> Words:
    """Hash whole floats as integers and NaN as null, since that is what a missing id makes of a column in pandas."""
    if keys.type in (pa.string(), pa.large_string()):
        return _hash_texts(keys, key)
    if not pa.types.is_floating(keys.type):
        return hash_values(keys, key)
    numbers = keys.cast(pa.float64()).to_numpy(zero_copy_only=False)
    is_whole, missing = (numbers == np.floor(numbers)) & (np.abs(numbers) < 2.0**63), np.isnan(numbers)
    integers = pa.array(np.where(is_whole, numbers, 0).astype(np.int64), mask=missing)
    return np.where(is_whole | missing, hash_values(integers, key), hash_values(keys, key))


def _hash_texts(keys: pa.Array, key: int) -> Words:
    """Hash text that spells an integer plainly as that integer, since one id such as 007 makes a whole column text."""
    hashes = hash_values(keys, key)
    rows = np.flatnonzero(np.asarray(pc.match_substring_regex(keys, _PLAIN_INTEGER).fill_null(False)))
    if len(rows):
        numbers = keys.take(rows).cast(pa.decimal128(20, 0))
        low, high = np.frombuffer(numbers.buffers()[1], np.int64, 2 * len(rows)).reshape(-1, 2).T
        fits = (high == 0) | ((high == -1) & (low < 0))  # uint64 or int64
        hashes[rows[fits]] = hash_values(pa.array(low[fits]), key)
    return hashes
