"""A vocabulary as it is saved: `value`, `id` and `count`, in the order of the ids."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_tensor.arrow.limits import format_bytes
from beam_tensor.arrow.memory import release_freed
from beam_tensor.arrow.ragged import combined
from beam_tensor.arrow.value_index import ValueIndex, hash_of
from beam_tensor.errors import TensorError
from beam_tensor.steps.vocabulary.values import as_values

PADDING_ID, NULL_ID, UNKNOWN_ID, LEAST_ID = range(4)
MOST_ID = 2**31 - 1
# Every worker holds the whole vocabulary, and it reaches them as one element, which Beam caps at 2 GiB.
MAX_VALUES = 20_000_000
MAX_BYTES = 1 << 30
_HASHED_AT_ONCE = 1 << 20


def vocabulary_table(values: pa.Array, ids: np.ndarray, counts: np.ndarray) -> pa.Table:
    return pa.table({"value": values, "id": pa.array(ids, pa.int32()), "count": pa.array(counts, pa.int64())})


def from_lines(lines: pa.Array, type: pa.DataType) -> pa.Table:
    """Number the values of a text file in the order of its lines. It has no counts."""
    try:
        values = lines.cast(type)
    except pa.ArrowException as error:
        raise TensorError(
            f"The column holds {type}, and the file's lines do not ({error}). Put one such value on each line."
        ) from None
    return vocabulary_table(values, LEAST_ID + np.arange(len(lines)), np.zeros(len(lines), np.int64))


def check_size(values: int, size: int = 0) -> None:
    if values > MAX_VALUES or size > MAX_BYTES:
        limit = f"{MAX_VALUES:,} values" if values > MAX_VALUES else format_bytes(MAX_BYTES)
        raise TensorError(
            f"The vocabulary would pass the limit of {limit}, and every worker must hold all of it. "
            "Raise `min_count`, set `max_size`, or use Hash in its place."
        )


def check_saved(schema: pa.Schema, rows: int) -> None:
    types = dict(zip(schema.names, schema.types, strict=True))
    if "value" not in types or not all(pa.types.is_integer(types.get(name, pa.null())) for name in ("id", "count")):
        raise TensorError("It is not a vocabulary, which has the columns `value`, and `id` and `count` of integers.")
    check_size(rows)


def restore(saved: pa.Table) -> pa.Table:
    """Check a file that may have been edited, or made by another program."""
    saved = saved.select(["value", "id", "count"])
    if saved.column("id").null_count or saved.column("count").null_count:
        raise TensorError("An id or a count is null. Give every value both.")
    ids, counts, values = (
        saved.column("id").to_numpy(),
        saved.column("count").to_numpy(),
        combined(saved.column("value")),
    )
    release_freed(values.nbytes)
    values = as_values(saved.field("value"), getattr(values, "storage", values))
    check_size(len(values), values.nbytes)
    if (ids[1:] < ids[:-1]).any():
        order = np.argsort(ids)
        values, ids, counts = values.take(order), ids[order], counts[order]
    if len(ids) and (ids[0] < LEAST_ID or ids[-1] > MOST_ID or (ids[1:] == ids[:-1]).any() or counts.min() < 0):
        raise TensorError(f"Its ids must differ and lie from {LEAST_ID} to 2**31 - 1, and no count may be negative.")
    if values.null_count:
        raise TensorError(f"One of its values is null, which always has the id {NULL_ID}. Remove that row.")
    if len(repeats := _repeats(values)):
        raise TensorError(f"It has the value {repeats[0].as_py()!r} twice. Remove one.")
    return vocabulary_table(values, ids, counts)


def _repeats(values: pa.Array) -> pa.Array:
    """Only values that share a hash are compared, since an index of them all would be as large as the table."""
    starts = range(0, max(1, len(values)), _HASHED_AT_ONCE)
    hashes = np.concatenate([hash_of(values.slice(start, _HASHED_AT_ONCE)) for start in starts])
    ordered = np.sort(hashes)
    shared = pa.array(ordered[1:][ordered[1:] == ordered[:-1]])
    suspects = values.filter(pc.is_in(pa.array(hashes), shared))
    return suspects.filter(ValueIndex(suspects).firsts != np.arange(len(suspects)))


def by_rank(summary: pa.Table, most: int | None = None) -> pa.Table:
    """Return the first rows by falling count, and ties by ascending value."""
    if not summary.num_rows:
        return summary
    summary = summary.combine_chunks()
    order = pc.sort_indices(summary, [("count", "descending"), ("value", "ascending")])[:most].cast(pa.uint32())
    release_freed(summary.nbytes)
    ranked = summary.take(order)
    del order
    release_freed(summary.nbytes)
    return ranked
