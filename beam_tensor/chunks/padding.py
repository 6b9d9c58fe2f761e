"""What a column is padded with by default, and the refusal of padding by steps that take every cell for an item."""

from collections.abc import Iterable

import pyarrow as pa

from beam_tensor.arrow.schemas import is_sequence
from beam_tensor.chunks import marks
from beam_tensor.errors import TensorError


def holds_labels(field: pa.Field) -> bool:
    """Tell whether a column has signed integers that are marked as labels, or lists of them named `labels`."""
    is_named = field.name == "labels" and is_sequence(field.type)
    return bool(is_named or marks.mark_of(field, marks.LABELS)) and pa.types.is_signed_integer(innermost(field.type))


def default_pad_value(field: pa.Field) -> int | None:
    """Return what pads a column unless a step is given a `value`, or None for its type's zero."""
    if holds_labels(field):
        return marks.IGNORED_LABEL
    pad_id = marks.mark_of(field, marks.PAD_ID)
    return int(pad_id) if pad_id and pa.types.is_integer(innermost(field.type)) else None


def innermost(type: pa.DataType) -> pa.DataType:
    while is_sequence(type):
        type = type.value_type
    return type


def require_unpadded(step: str, schema: pa.Schema, names: Iterable[str]) -> None:
    for field in map(schema.field, names):
        if marks.has_padding(field):
            state, maker = ("padded", "Pad") if marks.mark_of(field, marks.SEGMENTS) is None else ("packed", "Pack")
            raise TensorError(
                f"{step}: column {field.name!r} is {state}, so its padding would count as items. "
                f"Put {step} before {maker}, or after Unpad."
            )
