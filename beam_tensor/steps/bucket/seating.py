"""Sorting rows into buckets by length, and seating them in their batches."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from beam_tensor.arrow.ragged import Indices, offsets_of
from beam_tensor.arrow.sequences import Sequences
from beam_tensor.chunks import marks
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.coverage import rows_doubled, rows_missing
from beam_tensor.steps.batch import add_filler
from beam_tensor.steps.bucket.options import BucketOptions
from beam_tensor.steps.overflow import refuse_long_rows, truncate
from beam_tensor.steps.unpad import open_unpadded


def open_for_bucketing(table: pa.Table, options: BucketOptions) -> list[Sequences]:
    groups = [[name] for name in options.columns] if options.measure == "max" else [list(options.columns)]
    unequal = "Set `measure` to max, to bucket by the longest of them."
    return [column for names in groups for column in open_unpadded("Bucket", table, names, unequal)]


def buckets_of(table: pa.Table, options: BucketOptions) -> Indices:
    """Return each row's bucket. A row that is to be dropped for its length is one past the last."""
    columns = open_for_bucketing(table, options)
    for column in columns if options.overflow == "error" else ():
        refuse_long_rows("Bucket", column, options.boundaries[-1:], "the last of `boundaries`")
    buckets = np.searchsorted(options.boundaries, np.max([column.lengths[0] for column in columns], axis=0))
    return np.minimum(buckets, len(options.boundaries) - 1) if options.overflow == "truncate" else buckets


def truncated(chunk: Chunk, options: BucketOptions) -> Chunk:
    """Truncate rows to the last boundary, if that is the policy."""
    if options.overflow != "truncate":
        return chunk
    return truncate("Bucket", chunk, open_for_bucketing(chunk.table, options), options.boundaries[-1], options.keep)


def seat(
    chunk: Chunk, batches: Indices, places: Indices, real: Indices, rows: Indices, options: BucketOptions
) -> Chunk:
    """Put row i at `places[i]` in batch `batches[i]`. Batch b has `real[b]` rows, and filler up to `rows[b]`."""
    offsets = offsets_of(rows)
    positions = offsets[batches] + places
    is_real = np.arange(offsets[-1]) < np.repeat(offsets[:-1] + real, rows)
    found = np.bincount(positions, minlength=len(is_real))
    if len(wrong := np.flatnonzero(found != is_real)):
        raise (rows_doubled if found[wrong[0]] else rows_missing)(chunk.start + int(wrong[0]))

    order = np.empty(len(is_real), np.int64)
    order[positions] = np.arange(len(chunk))
    if options.remainder == "pad":
        order[~is_real] = np.arange(len(chunk), len(order))
        chunk = add_filler("Bucket", chunk, len(order) - len(chunk))
    seated = chunk.take(order)
    return replace(seated, table=_mark_boundaries(seated.table, options), batches=offsets)


def _mark_boundaries(table: pa.Table, options: BucketOptions) -> pa.Table:
    mark = {marks.BOUNDARIES: ",".join(map(str, options.boundaries))}
    for name in options.columns:
        field = table.field(name).with_metadata({**(table.field(name).metadata or {}), **mark})
        table = table.set_column(table.schema.get_field_index(name), field, table.column(name))
    return table
