"""Reading TFRecord files of `tf.train.Example`s. There is no footer, so they are scanned to find their features.

A feature is always a list, unless `types` says otherwise: a column of sequences may have one item in every row.
"""

import posixpath
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beam_tensor.arrow.casts import can_cast, cast_column
from beam_tensor.arrow.limits import MAX_ROW_BYTES, format_bytes
from beam_tensor.arrow.ragged import as_ragged, combined, offsets_of
from beam_tensor.arrow.schemas import is_sequence
from beam_tensor.arrow.take import take_rows
from beam_tensor.arrow.type_names import type_name
from beam_tensor.errors import RowError, TensorError
from beam_tensor.storage.examples import ITEM_TYPES, Examples, whole_records
from beam_tensor.storage.inputs.bad_rows import convert_or_null, with_faults
from beam_tensor.storage.inputs.compression import codec_of, decompressed
from beam_tensor.storage.inputs.fragments import (
    Count,
    FileMetadata,
    FileSource,
    Fragment,
    ParallelMap,
    Settled,
    merge_fragments,
    only_rows,
)
from beam_tensor.storage.inputs.options import Findings, ReadOptions

_GZIP_MAGIC = b"\x1f\x8b\x08"
_HEADER_BYTES = 12
_MAX_RUN_BYTES = 2 << 20
_NOT_AN_EXAMPLE = "a record is not a tf.train.Example"


class _Run(NamedTuple):
    offset: int
    examples: Examples


def has_its_name(path: str) -> bool:
    """
    >>> [has_its_name(path) for path in ("a.tfrecords.gz", "c4-train.tfrecord-00000-of-01024", "a.tfrec", "a.csv")]
    [True, True, True, False]
    """
    return ".tfrec" in posixpath.basename(path).lower()


def is_splittable(file: FileSource) -> bool:
    return False  # only the record before says where one starts


def settle(schemas: Sequence[pa.Schema], options: ReadOptions) -> Settled:
    return Settled(list(schemas), Findings())


def describe(file: FileSource, fragment_bytes: int, map: ParallelMap) -> FileMetadata:
    options, file = file.options, file._replace(layout=_codec_of(file))
    if (declared := file.declared_columns()) is not None:
        return FileMetadata(declared, None, file.layout)
    kinds, fragments, rows = dict[str, int | None](), [], 0
    for run in _runs(file, 0, fragment_bytes // 4):
        for name in run.examples.names:
            kinds.setdefault(name, None)
            is_inferred = options.wants(name) and name not in options.declared_names
            found = run.examples.first_rows(name) if is_inferred else {}
            for kind in sorted(found, key=found.__getitem__):
                if (known := kinds[name]) not in (None, kind):
                    raise TensorError(
                        f"In row {rows + found[kind]}, the items of {name!r} change from {ITEM_TYPES[known]} to "
                        f"{ITEM_TYPES[kind]}. Declare its type in `types`, or leave it out of `columns`."
                    )
                kinds[name] = kind
        fragments.append(_fragment(run, options))
        rows += run.examples.rows
    # The order of a map's entries means nothing, and differs from one run of a writer to the next.
    types = {name: pa.list_(ITEM_TYPES[kind]) if kind else pa.null() for name, kind in sorted(kinds.items())}
    return FileMetadata(pa.schema(types), _merged(file, fragments, fragment_bytes), file.layout)


def count(file: FileSource, begin: int, end: int | None, fragment_bytes: int) -> Sequence[Count]:
    fragments, keys = [], set[str]()
    for run in _runs(file, 0, fragment_bytes // 4):
        fragments.append(_fragment(run, file.options))
        keys.update(run.examples.names)
    return [Count(_merged(file, fragments, fragment_bytes), frozenset(keys))]


def read(
    file: FileSource, schema: pa.Schema, locator: int, skip: int, rows: int, piece_bytes: int
) -> Iterator[pa.Table]:
    def pieces() -> Iterator[pa.Table]:
        done = 0
        for run in _runs(file, locator, piece_bytes // 2):
            try:
                yield _table(run.examples, schema, file.options.drops_bad_rows)
            except RowError as error:  # its caller counts from the last row that it was given
                raise RowError(error.row + min(0, done - skip), error.problem, error.mend) from None
            done += run.examples.rows

    return only_rows(pieces(), skip, rows)


def _codec_of(file: FileSource) -> str | None:
    """TensorFlow compresses a file whatever its name. A length may start as gzip does, but then its checksum holds."""
    with file.open() as source:
        head = source.read(_HEADER_BYTES)
    is_gzip = head.startswith(_GZIP_MAGIC) and whole_records(np.frombuffer(head, np.uint8))[1]
    return "gzip" if is_gzip else codec_of(file.path)


def _runs(file: FileSource, offset: int, size: int) -> Iterator[_Run]:
    """Yield runs of whole records. A compressed file is one fragment, and so is read from its start."""
    size, held = min(max(size, _HEADER_BYTES), _MAX_RUN_BYTES), b""
    with decompressed(file, file.layout) as stream:
        if offset:
            stream.seek(offset)
        while more := stream.read(max(size, len(held))):
            held += more
            edges, is_damaged = whole_records(data := np.frombuffer(held, np.uint8))
            end = edges.item(-1)
            if is_damaged:
                raise TensorError(
                    f"The record at byte {offset + end:,} fails its checksum, so the file is damaged or is no "
                    "TFRecord. Write it again, or remove it."
                )
            if end:
                yield _Run(offset, Examples(data[:end], edges))
            offset, held = offset + end, held[end:]
            if len(held) > MAX_ROW_BYTES:
                limit = format_bytes(MAX_ROW_BYTES)
                raise TensorError(f"The record at byte {offset:,} is longer than the limit of {limit}. Split it.")
    if held:
        raise TensorError(f"It is cut short in the record at byte {offset:,}. Write it again, or remove it.")


def _fragment(run: _Run, options: ReadOptions) -> Fragment:
    examples = run.examples
    if not options.drops_bad_rows and not examples.is_example.all():
        raise TensorError(
            "It has a record that is not a tf.train.Example. Other messages, such as SequenceExample, cannot be read. "
            "If there are only a few, set `bad_rows` to drop."
        )
    size = sum(map(examples.decoded_bytes, filter(options.wants, examples.names)))
    return Fragment(run.offset, 0, examples.rows, size)


def _merged(file: FileSource, fragments: list[Fragment], fragment_bytes: int) -> list[Fragment]:
    return merge_fragments(fragments, float("inf") if file.layout else fragment_bytes)


def _table(examples: Examples, schema: pa.Schema, drops_bad_rows: bool) -> pa.Table:
    columns, faults = {}, dict.fromkeys(np.flatnonzero(~examples.is_example).tolist(), _NOT_AN_EXAMPLE)
    for field in schema:
        convert, parts = partial(_converted, field), []
        for kind in examples.first_rows(field.name):
            lists = examples.lists(field.name, kind)
            part, found = convert_or_null(convert, lists) if drops_bad_rows else (convert(lists), {})
            parts.append(combined(part))
            faults = found | faults
        columns[field.name] = _coalesced(parts) if parts else pa.nulls(examples.rows, field.type)
    table = pa.table(columns or {"": pa.nulls(examples.rows)})
    return with_faults(table, faults, {}) if drops_bad_rows else table


def _coalesced(parts: list[pa.Array]) -> pa.Array | pa.ChunkedArray:
    """Take each row from the one part in which it is not null."""
    if len(parts) == 1:
        return parts[0]
    rows, choices = len(parts[0]), np.argmax([part.is_valid().to_numpy(zero_copy_only=False) for part in parts], axis=0)
    return take_rows(pa.table({"": pa.concat_arrays(parts)}), choices * rows + np.arange(rows)).column(0)


def _converted(field: pa.Field, lists: pa.Array | pa.ChunkedArray) -> pa.ChunkedArray:
    values = combined(lists) if isinstance(lists, pa.ChunkedArray) else lists
    name, type = field.name, field.type
    if not is_sequence(getattr(type, "storage_type", type)):
        items, lengths = as_ragged(values)
        if (lengths > 1).any():
            row = int(np.argmax(lengths > 1))
            problem = f"Column {name!r} holds {lengths[row]} items, which is not {type_name(type)}"
            raise RowError(row, problem, "Declare a list in `types`.")
        values = items.take(pa.array(offsets_of(lengths)[:-1], mask=lengths == 0))
    if not can_cast(values.type, type):
        raise TensorError(f"Column {name!r} is {lists.type}, which cannot become {type}. Declare another type.")
    return cast_column(name, values, type)
