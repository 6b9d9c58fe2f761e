"""Reading one task into chunks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_tensor.arrow.conform import conform
from beam_tensor.arrow.ragged import Indices
from beam_tensor.arrow.sizes import check_row_bytes, row_bytes
from beam_tensor.chunks.chunk import ORIGIN_ROW_BITS, Chunk, Numbering
from beam_tensor.chunks.cutting import ROW_OVERHEAD, Cut, check_uncut
from beam_tensor.chunks.joining import join_rows
from beam_tensor.chunks.tally import count_input
from beam_tensor.errors import RowError, TensorError
from beam_tensor.storage.inputs.bad_rows import LINE, NOTE, convert_or_null, notes_of
from beam_tensor.storage.inputs.foreign_types import with_frames
from beam_tensor.storage.inputs.formats import FORMATS, reading
from beam_tensor.storage.inputs.listing import list_files, printable
from beam_tensor.storage.inputs.options import SOURCE_FILE, SOURCE_ROW, ReadOptions
from beam_tensor.storage.inputs.partitions import partition_column
from beam_tensor.storage.inputs.tasks import FileRows, ReadTask
from beam_tensor.storage.inputs.times import cast_times
from beam_tensor.storage.store import Store, without_credentials

# Decoding in pieces smaller than a chunk keeps a run of unusually long rows from making one huge piece.
_PIECES_PER_CHUNK = 4
# Set in an origin that holds a line in place of a row. Lines are known only if bad rows are dropped.
_IS_LINE = 1 << (ORIGIN_ROW_BITS - 1)
_CHANGED = "It changed after the job was planned. Wait until its writer has finished, and run the job again."

StoreFor = Callable[[Sequence[str]], Store]
Piece = tuple[pa.Table, Indices, Indices]  # rows, their origins and their sizes


def read_task(
    store: Store, task: ReadTask, schema: pa.Schema, options: ReadOptions, numbering: Numbering, cut: Cut
) -> Iterator[Chunk]:
    """Yield a task's rows in chunks that honour the cut, holding little more than one at a time."""
    nothing = np.zeros(0, np.int64)
    pending: list[Piece] = [(conform(pa.table({}), schema_as_read(schema, options)), nothing, nothing)]
    start, rows, size = task.start, 0, 0
    for part in task.parts:
        for piece in _read_part(store, part, schema, options, -(-cut.chunk_bytes // _PIECES_PER_CHUNK)):
            # The estimate from footers may be low, and a row group may be of any size.
            cost = size + piece[2].sum() + (rows + len(piece[2])) * ROW_OVERHEAD
            if cost > 1.25 * cut.chunk_bytes and rows >= cut.grain:
                table, origins, sizes = _join(pending)
                ready = rows - rows % cut.grain
                yield from _chunks((table.slice(0, ready), origins[:ready], sizes[:ready]), start, numbering, cut)
                pending = [(table.slice(ready), origins[ready:], sizes[ready:])]
                start, rows, size = start + ready, rows - ready, sizes[ready:].sum()
            elif rows < cut.grain:
                check_uncut(size)
            pending.append(piece)
            rows, size = rows + piece[0].num_rows, size + piece[2].sum()
    yield from _chunks(_join(pending), start, numbering, cut)


def schema_as_read(schema: pa.Schema, options: ReadOptions) -> pa.Schema:
    return schema.append(NOTE) if options.drops_bad_rows else schema


def describe_row(store_for: StoreFor, chunk: Chunk, row: int) -> str:
    origin = -1 if chunk.origins is None else chunk.origins[row]
    if origin < 0 and not chunk.numbering.id:
        return f"row {row} of its table"
    return str(describe_rows(store_for, chunk.numbering, np.array([origin]), np.array([chunk.offset + row]))[0])


def describe_rows(store_for: StoreFor, numbering: Numbering, origins: Indices, positions: Indices) -> pa.Array:
    """Say where rows came from. Chunks carry only a file's index, so the input is listed again."""
    starts, indices = ["the row at position "], origins >> ORIGIN_ROW_BITS
    for source in numbering.sources:
        names = [f"input file number {index}" for index in range(source.files)]
        if np.any((len(starts) - 1 <= indices) & (indices < len(starts) - 1 + source.files)):
            files = list_files(store_for(source.paths), source.paths, source.format)
            names = [printable(file.path) for file in files] if len(files) == source.files else names
        starts += [f"{name}, " for name in names]
    is_known = (indices >= 0) & (indices < len(starts) - 1)
    numbers = pa.array(np.where(is_known, origins % _IS_LINE, positions)).cast(pa.string())
    units = pa.array(["", "row ", "line "]).take(is_known * (1 + (origins & _IS_LINE > 0)))
    return pc.binary_join_element_wise(pa.array(starts).take((indices + 1) * is_known), units, numbers, "")


def _join(pieces: list[Piece]) -> Piece:
    tables, origins, sizes = zip(*pieces, strict=True)
    filled = [table for table in tables if table.num_rows] or tables[:1]
    return pa.concat_tables(filled), np.concatenate(origins), np.concatenate(sizes)


def _chunks(piece: Piece, start: int, numbering: Numbering, cut: Cut) -> Iterator[Chunk]:
    table, origins, sizes = piece
    for chunk in cut.split(Chunk(table, start, numbering, origins=origins), sizes):
        yield replace(chunk, tally=count_input(chunk.table))


def _read_part(
    store: Store, part: FileRows, schema: pa.Schema, options: ReadOptions, piece_bytes: int
) -> Iterator[Piece]:
    file, done = part.file, 0
    added = [*dict(file.partition), *((SOURCE_FILE, SOURCE_ROW) if options.source_columns else ())]
    source = file.source(store, options)._replace(line=part.line)
    options = source.options
    stored = pa.schema(options.as_stored(field) for field in schema if field.name not in added)
    with reading(file.path):
        _check_unchanged(store, part)
        read = FORMATS[file.format].read
        try:
            for table in read(source, stored, part.locator, part.skip, part.rows, piece_bytes):
                yield _finish(with_frames(table), part, schema, options, part.first_row + done)
                done += table.num_rows
        except RowError as error:
            raise TensorError(error.at(f"row {part.first_row + done + error.row}")) from None
        except (TensorError, OSError, pa.ArrowException):
            _check_unchanged(store, part)  # the likelier cause, if it holds
            raise
        _check_unchanged(store, part)
        if done < part.rows:
            raise TensorError("It holds fewer rows than its footer says. Write it again, or remove it.")


def _finish(
    table: pa.Table | pa.RecordBatch, part: FileRows, schema: pa.Schema, options: ReadOptions, first_row: int
) -> Piece:
    rows, numbers = table.num_rows, np.arange(first_row, first_row + table.num_rows)
    columns = dict(zip(table.schema.names, table.columns, strict=True))
    path, faults = without_credentials(printable(part.file.path)), dict[int, str]()
    for name in filter(columns.__contains__, schema.names):
        if (patterns := options.time_patterns(name)) or name in options.declared_names:
            cast = partial(cast_times, name, type=schema.field(name).type, patterns=patterns)
            columns[name], found = (
                convert_or_null(cast, columns[name]) if options.drops_bad_rows else (cast(columns[name]), {})
            )
            faults = found | faults
    for key, value in part.file.partition:
        columns[key] = pa.repeat(partition_column(key, [value], schema.field(key).type, options)[0], rows)
    if options.source_columns:
        columns |= {SOURCE_FILE: pa.repeat(path, rows), SOURCE_ROW: pa.array(numbers)}
    table = join_rows(pa.table(columns or {"": pa.nulls(rows)}), schema)
    if options.drops_bad_rows:
        table = table.append_column(NOTE, notes_of(columns, faults, path, numbers))
        numbers = _IS_LINE + columns[LINE].to_numpy() if LINE in columns else numbers
    return table, (part.file_index << ORIGIN_ROW_BITS) + numbers, check_row_bytes(row_bytes(table))


def _check_unchanged(store: Store, part: FileRows) -> None:
    if store.stamp(part.file.path) != part.file.stamp:
        raise TensorError(_CHANGED)
