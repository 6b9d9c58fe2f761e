"""Turning padded tensors back into ragged columns."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from beam_tensor.arguments import check_choice, check_name, check_names, require_columns
from beam_tensor.arrow.ragged import Indices, as_lists, as_ragged, combined, offsets_of
from beam_tensor.arrow.schemas import is_sequence
from beam_tensor.arrow.sequences import Sequences, open_sequences
from beam_tensor.arrow.take import take_runs
from beam_tensor.chunks import marks
from beam_tensor.chunks.accounting import with_recounted
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.items import items_by_row
from beam_tensor.chunks.tally import Fate
from beam_tensor.errors import RowError, TensorError, suggest
from beam_tensor.steps.step import RowStage, Step


class UnpadStep(Step, RowStage):
    name = "Unpad"
    bounded_growth = True

    def __init__(self, columns: str | Sequence[str], length_column: str | None = None, side: str = "right") -> None:
        check_choice("Unpad: side", side, ["right", "left"])
        self.columns, self.side = check_names("Unpad: columns", columns), side
        self.length_column = None if length_column is None else check_name("Unpad: length_column", length_column)
        self.label = ", ".join(self.columns)

    def __call__(self, chunk: Chunk, /) -> Chunk:
        # A list that was padded elsewhere was read as all of its cells.
        return with_recounted(chunk, unpad(chunk.table, self.columns, self.length_column, self.side), Fate.TRUNCATED)


def unpad(table: pa.Table, columns: Sequence[str], length_column: str | None = None, side: str = "right") -> pa.Table:
    """Return a table without the columns' padding.

    >>> unpad(pa.table({"x": [[7, 8, 0], [9, 0, 0]], "n": [2, 1]}), ["x"], "n").to_pydict()
    {'x': [[7, 8], [9]], 'n': [2, 1]}
    """
    result, used = table, set()
    for name in columns:
        (column,) = open_sequences("Unpad", table, [name])
        field = column.field
        if marks.has_padding(field) and side != (padded := marks.mark_of(field, marks.SIDE) or "right"):
            raise TensorError(f"Unpad: column {name!r} was padded on the {padded}. Set `side` to {padded}.")
        lengths = _lengths(table, field if marks.has_padding(field) else table.field(columns[0]), length_column)
        array = _strip(field, column.lists[0], lengths, side)
        field = marks.with_marks(pa.field(name, array.type, metadata=field.metadata), dict.fromkeys(marks.PADDING))
        result = result.set_column(table.schema.get_field_index(name), field, array)
        used.update(set(lengths.schema.names) & set(table.schema.names))
    return result.drop_columns(_spent(result.schema, used))


def open_unpadded(step: str, table: pa.Table, names: Sequence[str], unequal: str) -> list[Sequences]:
    """Open parallel columns whose cells are all real items."""
    require_columns(step, names, table.schema.names)
    for name in names:
        if marks.has_padding(table.field(name)):
            raise TensorError(
                f"{step}: column {name!r} is already padded, so its padding would count as items. "
                f"Put Unpad before {step}, while the column still has its lengths or segments."
            )
    return open_sequences(step, table, names, unequal)


def _lengths(table: pa.Table, field: pa.Field, length_column: str | None) -> pa.Table:
    """Return a column of lengths for each padded level."""
    if length_column is None and marks.mark_of(field, marks.SEGMENTS) in table.schema.names:
        return pa.table({f"the real items of {field.name}": items_by_row(table, field.name)})
    names = marks.length_columns(field) or [f"{field.name}_length"]
    if length_column is not None:
        names = marks.names_by_level(length_column, int(marks.mark_of(field, marks.LEVELS) or 1))
    _check_lengths(table.schema, field, names)
    return table.select(names)


def _check_lengths(schema: pa.Schema, field: pa.Field, names: Sequence[str]) -> None:
    for level, name in enumerate(names):
        mend = f"Set `length_column` to the column that holds the lengths of {field.name!r}."
        if name not in schema.names:
            raise TensorError(f"Unpad: there is no column {name!r}. {suggest(name, schema.names)} {mend}")
        type, depth = schema.field(name).type, 0
        while is_sequence(type):
            type, depth = type.value_type, depth + 1
        if depth != level or not pa.types.is_integer(type):
            wanted = "lists of " * level + "integers"
            raise TensorError(f"Unpad: column {name!r} is {schema.field(name).type}, not {wanted}. {mend}")


def _strip(field: pa.Field, cells: pa.Array, lengths: pa.Table, side: str) -> pa.Array:
    """Go down the levels. At each, the lengths of the levels below lose the same padding as the column."""
    below, rows, levels = [combined(column) for column in lengths.columns], np.arange(len(cells)), []
    for name in lengths.schema.names:
        if not is_sequence(cells.type):
            raise TensorError(f"Unpad: column {field.name!r} has no level for {name!r}. Unpad it in a step of its own.")
        kept, arrays = below[0], []
        for array in [cells, *below[1:]]:
            items, widths = as_ragged(array)
            counts = _checked(field.name, name, kept, widths, rows)
            starts = offsets_of(widths)[1:] - (counts if side == "left" else widths)
            arrays.append(take_runs(items, starts, counts))
        cells, *below = arrays
        levels.append(counts)
        rows = np.repeat(rows, counts) if below else rows
    for counts in reversed(levels):
        cells = as_lists(cells, counts, pa.list_(cells.type))
    return cells


def _checked(column: str, name: str, lengths: pa.Array, widths: Indices, rows: Indices) -> Indices:
    counts = lengths.fill_null(0).to_numpy().astype(np.int64)
    unknown = lengths.is_null().to_numpy(zero_copy_only=False) & (widths > 0)
    if len(wrong := np.flatnonzero(unknown | (counts < 0) | (counts > widths))):
        at = int(wrong[0])
        length = "a null" if unknown[at] else lengths[at]
        problem = f"Unpad: column {name!r} holds {length}, where {column!r} has {widths[at]} cells"
        raise RowError(rows[at], problem, "Set `length_column` to lengths from 0 to the padded width.")
    return np.asarray(counts)


def _spent(schema: pa.Schema, used: set[str]) -> list[str]:
    """Return the columns of lengths that `Pad` wrote, and that no padded column needs any longer."""
    needed = {name for field in schema for name in marks.length_columns(field)}
    return [name for name in used - needed if marks.mark_of(schema.field(name), marks.DERIVED)]
