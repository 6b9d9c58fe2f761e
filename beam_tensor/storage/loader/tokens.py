"""What is known of a stored column of tokens: its tokenizer, its labels, and where its padding lies."""

import json
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from beam_tensor.arrow.schemas import is_sequence
from beam_tensor.chunks import marks
from beam_tensor.storage.loader.arrays import Arrays

_MASK = "attention_mask"


class Padding(NamedTuple):
    # "masked" rows were padded by another tool, which left an `attention_mask`.
    kind: Literal["none", "padded", "packed", "masked"]
    column: str | None = None  # of the lengths, segments or mask. Empty if it was not kept
    left: bool = False
    row_mask: str | None = None  # 0 on the rows that fill up a short batch

    @property
    def columns(self) -> list[str]:
        return [name for name in (self.column, self.row_mask) if name]

    @property
    def packed(self) -> bool:
        return self.kind == "packed"

    @property
    def may_lead(self) -> bool:
        return self.left or self.kind == "masked"

    def segments(self, arrays: Arrays, lengths: NDArray[Any], width: int) -> NDArray[np.int64]:
        """Number each row's sequences from 1, with 0 on padding. `lengths` are those of the rows as stored."""
        if self.column and self.kind != "padded":
            stored = dense(arrays[self.column])[0][:, :width]
            segments = np.pad(stored, [(0, 0), (0, width - stored.shape[1])])
        else:
            cells, real = np.arange(width), (arrays[self.column] if self.column else lengths)[:, None]
            starts = lengths[:, None] - real if self.left else 0
            segments = np.asarray((starts <= cells) & (cells < starts + real), np.int64)
        return segments * arrays[self.row_mask][:, None] if self.row_mask else segments


def padding_of(schema: pa.Schema, name: str) -> Padding:
    field, row_mask = schema.field(name), marks.ROW_MASK if marks.has_row_mask(schema) else None
    if (segments := marks.mark_of(field, marks.SEGMENTS)) is not None:
        return Padding("packed", segments if segments in schema.names else "", False, row_mask)
    if (lengths := marks.mark_of(field, marks.LENGTHS)) is not None:
        left = marks.mark_of(field, marks.SIDE) == "left"
        return Padding("padded", lengths if lengths in schema.names else "", left, row_mask)
    mask = schema.field(_MASK) if _MASK in schema.names else None
    if mask is not None and holds_tokens(mask) and not marks.mark_of(mask, marks.DERIVED):
        return Padding("masked", _MASK, False, row_mask)
    return Padding("none", None, False, row_mask)


def holds_tokens(field: pa.Field) -> bool:
    return is_sequence(field.type) and pa.types.is_integer(field.type.value_type)


def tokenizer_of(field: pa.Field) -> dict[str, Any]:
    """Return the `name`, `hash` and `labels` that Tokenize noted on a column, if it made it."""
    return dict(json.loads(marks.mark_of(field, marks.TOKENIZER) or "{}"))


def labels_of(schema: pa.Schema, ids: str, names: Sequence[str]) -> str | None:
    """Return which of the named columns holds the labels of `ids`: those made with it, or else the unclaimed ones."""
    made = {field.name: tokenizer_of(field).get("labels") for field in schema}
    if made[ids] in names:
        return str(made[ids])
    unclaimed = [name for name in names if name not in made.values()]
    if "labels" in unclaimed:
        return "labels"
    renamed = [name for name in unclaimed if marks.mark_of(schema.field(name), marks.LABELS)]
    return renamed[0] if len(renamed) == 1 else None


def dense(rows: NDArray[Any], dtype: type = np.int64) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """Return rows as a matrix, padded on the right if they are ragged, and their lengths."""
    if rows.dtype != object:
        return rows.astype(dtype), np.full(len(rows), rows.shape[1])
    lengths = np.fromiter(map(len, rows), np.int64, len(rows))
    matrix = np.zeros((len(rows), lengths.max(initial=1)), dtype)
    matrix[np.arange(matrix.shape[1]) < lengths[:, None]] = np.concatenate(list(rows))
    return matrix, lengths
