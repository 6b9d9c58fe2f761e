"""Preparing columns that were padded before to be padded again, with all that has the shape of their padding."""

from dataclasses import dataclass

import pyarrow as pa

from beam_tensor.arrow.schemas import is_sequence
from beam_tensor.chunks import marks
from beam_tensor.chunks.accounting import with_columns, with_recounted
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.errors import TensorError
from beam_tensor.steps.pad.options import PadOptions
from beam_tensor.steps.step import RowStage
from beam_tensor.steps.unpad import unpad


@dataclass(frozen=True)
class RemoveOldPadding(RowStage):
    """Gives a column its true rows again. Its masks and positions are marked for `pad` to make anew."""

    options: PadOptions
    bounded_growth = True

    def __call__(self, chunk: Chunk, /) -> Chunk:
        table, options = chunk.table, self.options
        fields = [field for field in table.schema if field.name in options.columns]
        if not (padded := [field for field in fields if marks.has_padding(field)]):
            return chunk
        # Masks that are named among the columns lose the same cells as the first padded one.
        masks = [f.name for f in fields if marks.mark_of(f, marks.DERIVED) or marks.mark_of(f, marks.SHAPED_BY)]
        for field in padded:
            _require_lengths(table.schema, field)
            table, masks = unpad(table, [field.name, *masks], side=marks.mark_of(field, marks.SIDE) or "right"), []
            table = _with_marks(table, field.name, {marks.PAD_VALUE: marks.mark_of(field, marks.PAD_VALUE)})
        lengths = options.length_columns(int(marks.mark_of(padded[0], marks.LEVELS) or 1))[-1]
        for name in _left_in_old_shape(table.schema, padded):
            table = _with_marks(table, name, {marks.SHAPED_BY: lengths})
        remade = {options.mask_column, options.position_column} - {*options.columns}
        stale = [field.name for field in table.schema if field.name in remade and marks.mark_of(field, marks.DERIVED)]
        return with_columns(with_recounted(chunk, table), table.drop_columns(stale))


def _require_lengths(schema: pa.Schema, field: pa.Field) -> None:
    if marks.mark_of(field, marks.LENGTHS) not in schema.names:
        kind = "packed" if marks.mark_of(field, marks.LENGTHS) is None else "padded, and its lengths are gone"
        raise TensorError(
            f"Pad: column {field.name!r} is already {kind}, so its padding would count as items. "
            "Put Unpad before Pad, while the column still has its lengths or segments."
        )


def _left_in_old_shape(schema: pa.Schema, padded: list[pa.Field]) -> list[str]:
    """Return the columns that were made for the cells of `padded`, unless a column that is still padded has those."""
    still_padded = [field for field in schema if marks.has_padding(field)]
    spent = {marks.mark_of(f, marks.LENGTHS) for f in padded} - {marks.mark_of(f, marks.LENGTHS) for f in still_padded}
    names = []
    for field in schema:
        if (lengths := marks.mark_of(field, marks.SHAPED_BY)) is not None:
            is_left = lengths in spent
        else:  # a stored mask may not say whose it is
            is_left = not still_padded and _is_mask_of(field, padded[0])
        if is_left:
            names.append(field.name)
    return names


def _is_mask_of(field: pa.Field, padded: pa.Field) -> bool:
    """Tell whether a column has the type that `Pad` gives to the mask or the positions of another."""
    ours, theirs = field.type, padded.type
    for _ in range(int(marks.mark_of(padded, marks.LEVELS) or 1)):
        if not is_sequence(ours) or getattr(ours, "list_size", None) != getattr(theirs, "list_size", None):
            return False
        ours, theirs = ours.value_type, theirs.value_type
    return bool(marks.mark_of(field, marks.DERIVED)) and ours in (pa.int8(), pa.int32())


def _with_marks(table: pa.Table, name: str, changes: dict[bytes, str | None]) -> pa.Table:
    field = marks.with_marks(table.field(name), changes)
    return table.set_column(table.schema.get_field_index(name), field, table.column(name))
