"""Which columns hold a model's ids, its labels and the masks that say what to train on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beam_tensor.arrow.schemas import is_sequence
from beam_tensor.chunks import marks
from beam_tensor.errors import TensorError
from beam_tensor.storage.loader.arrays import Arrays
from beam_tensor.storage.loader.models import Kind
from beam_tensor.storage.loader.sequences import SequenceColumn, Sequences, refuse_nulls
from beam_tensor.storage.loader.tokens import holds_tokens, labels_of, tokenizer_of

# TRL's names for masks that are 1 on the tokens to train on.
_LOSS_MASKS = ("completion_mask", "assistant_masks")
_ATTENTION_MASK, _TOKEN_TYPES = "attention_mask", "token_type_ids"
# What tokenizers give beside the ids. None of it says what to train on.
_HARMLESS = (_ATTENTION_MASK, _TOKEN_TYPES, "position_ids", "special_tokens_mask", "word_ids")


class Stored(NamedTuple):
    schema: pa.Schema
    names: Sequence[str]  # the columns that the caller chose
    first_rows: Callable[[Sequence[str]], Arrays | None]  # reads some columns. None if the output is empty


@dataclass(frozen=True)
class Roles:
    kind: Kind | None  # None if no model was given, and the columns do not tell
    ids: SequenceColumn
    labels: SequenceColumn | None
    classes: str | None  # labels of a classifier, which has one for each row
    loss_masks: Sequence[SequenceColumn]
    attention_mask: SequenceColumn | None  # of rows that another tool padded
    token_types: SequenceColumn | None

    @property
    def columns(self) -> list[str]:
        read = filter(None, [self.ids, self.labels, *self.loss_masks, self.attention_mask, self.token_types])
        return list(
            dict.fromkeys([*(name for column in read for name in column.columns), *filter(None, [self.classes])])
        )

    def read(self, arrays: Arrays) -> dict[str, Sequences]:
        """Return the sequences without their padding, under the names of a model's arguments."""
        ids = self.ids.read(arrays)
        found = {"input_ids": ids}
        # Types that are all 0, and a mask that is all 1, hold for the ids however those were cut.
        if self.token_types and (types := self.token_types.read(arrays)).items.any():
            found[_TOKEN_TYPES] = self._aligned(self.token_types, types, ids)
        elif self.token_types:
            found[_TOKEN_TYPES] = ids._replace(items=np.zeros_like(ids.items))
        if self.kind != "encoder-decoder" and (self.labels or self.kind != "encoder"):
            found["labels"] = self._token_labels(arrays, ids)
        if self.attention_mask and not (mask := self.attention_mask.read(arrays)).items.all():
            real = self._aligned(self.attention_mask, mask, ids).items != 0
            found = {name: sequences.where(real) for name, sequences in found.items()}
        if self.kind == "encoder-decoder":
            assert self.labels
            found["labels"] = self.labels.read(arrays)
        return found

    def read_classes(self, arrays: Arrays) -> np.ndarray:
        assert self.classes
        classes = refuse_nulls(self.classes, arrays[self.classes])
        return classes.astype(np.float32 if classes.dtype.kind == "f" else np.int64)

    def _token_labels(self, arrays: Arrays, ids: Sequences) -> Sequences:
        labels = self.labels.read(arrays) if self.labels else ids
        if self.labels and not labels.lines_up_with(ids):
            raise TensorError(
                f"open_dataset: the model needs a label for each id, but {self.labels.name!r} has other lengths. "
                "If it is the target of an encoder-decoder, give that as `model`. If only one of the two was cut, "
                f"name both in one Pad or Pack. To train on every id, set `columns` to {self.ids.name!r}."
            )
        for column in self.loss_masks:
            mask = self._aligned(column, column.read(arrays, np.float64), ids).items
            if not np.isin(mask, (0, 1)).all():
                raise TensorError(f"open_dataset: {column.name!r} is a mask, so it may hold only 0 and 1.")
            labels = labels._replace(items=np.where(mask, labels.items, marks.IGNORED_LABEL))
        return labels

    def _aligned(self, column: SequenceColumn, sequences: Sequences, ids: Sequences) -> Sequences:
        if not sequences.lines_up_with(ids):
            raise TensorError(
                f"open_dataset: {column.name!r} needs an entry for each id in {self.ids.name!r}, but has other "
                "lengths. Name both in each step of the job that cuts the ids."
            )
        return sequences


def find_roles(
    stored: Stored, kind: Kind | None, ids: str | None = None, labels: str | None = None, loss_mask: str | None = None
) -> Roles:
    """Find the columns that the caller did not name."""
    schema, names = stored.schema, stored.names
    id_column = _id_column(schema, ids or _find_ids(schema, [n for n in names if n not in (labels, loss_mask)]))
    labels, classes = labels or labels_of(schema, id_column.name, names), None
    if kind == "encoder":
        labels = labels or ("label" if "label" in names else None)
        if labels and _is_number(schema.field(labels).type) and not id_column.padding.packed:
            labels, classes = None, labels
    if kind is None and labels and _is_another_text(stored, SequenceColumn.of(schema, labels, id_column), id_column):
        kind = "encoder-decoder"
    if kind == "encoder-decoder" and not labels:
        raise TensorError(
            "open_dataset: an encoder-decoder needs the ids of its target. Name their column in `labels`."
        )

    def beside(name: str, fits: Callable[[pa.DataType], bool] = _is_number) -> SequenceColumn:
        column = SequenceColumn.of(schema, name, id_column)
        if not fits(_item_type(schema, column)):
            raise TensorError(_wrong_type(schema.field(name), id_column, is_labels=name == labels))
        return _with_boundaries(column)

    masks = [loss_mask] if loss_mask else [name for name in _LOSS_MASKS if name in names]
    if masks and kind == "encoder-decoder":
        raise TensorError(f"open_dataset: an encoder-decoder cannot use {masks[0]!r}. Leave it out.")
    if not (labels or masks or kind == "encoder"):
        _refuse_unexplained(stored, id_column)
    has_mask = _ATTENTION_MASK in schema.names and _is_foreign_mask(schema, id_column)
    return Roles(
        kind,
        id_column,
        beside(labels, pa.types.is_integer) if labels else None,
        classes,
        list(map(beside, masks)),
        beside(_ATTENTION_MASK) if has_mask else None,
        beside(_TOKEN_TYPES) if _TOKEN_TYPES in names and kind in (None, "encoder") else None,
    )


def _find_ids(schema: pa.Schema, names: Sequence[str]) -> str:
    if "input_ids" in names:
        return "input_ids"
    lists = [field for field in map(schema.field, names) if holds_tokens(field)]
    others = {*_HARMLESS, *_LOSS_MASKS, *(labels_of(schema, field.name, names) for field in lists)}
    found = [field.name for field in lists if field.name not in others and not marks.mark_of(field, marks.DERIVED)]
    if len(found) != 1:
        mend = f"Choose one of {found} with `columns`" if found else "Tokenize the text first"
        pairs = ', or set `style` to "dpo" or "reward"' if {"chosen", "rejected"} <= {*found} else ""
        raise TensorError(
            f"open_dataset: the model needs `input_ids`, or one other column of lists of integers. {mend}{pairs}."
        )
    return found[0]


def _id_column(schema: pa.Schema, name: str) -> SequenceColumn:
    if not holds_tokens(field := schema.field(name)):
        raise TensorError(f"open_dataset: ids are lists of integers, but {name!r} is {field.type}. Tokenize it first.")
    return _with_boundaries(SequenceColumn.of(schema, name))


def _with_boundaries(column: SequenceColumn) -> SequenceColumn:
    if column.padding.column == "":
        argument = "Pack's `segment_column`" if column.padding.packed else "Pad's `length_column`"
        raise TensorError(
            f"open_dataset: cannot tell where the sequences in {column.name!r} end, as their boundaries were not kept. "
            f"Run the job again and keep {argument}, or leave `style` out."
        )
    return column


def _wrong_type(field: pa.Field, ids: SequenceColumn, is_labels: bool) -> str:
    if is_labels:
        mend = f"For a classifier, give it as `model`. To train on every id, set `columns` to {ids.name!r}"
    else:
        mend = "Leave it out of `columns`"
    return f"open_dataset: {field.name!r} should have an integer for each id, but is {field.type}. {mend}."


def _is_foreign_mask(schema: pa.Schema, ids: SequenceColumn) -> bool:
    column = SequenceColumn.of(schema, _ATTENTION_MASK, ids)
    return _is_number(_item_type(schema, column)) and not marks.mark_of(schema.field(_ATTENTION_MASK), marks.DERIVED)


def _is_another_text(stored: Stored, labels: SequenceColumn, ids: SequenceColumn) -> bool:
    """Tell whether labels were tokenised by themselves. A copy of the ids has a tokenizer too, but their lengths."""
    return bool(tokenizer_of(stored.schema.field(labels.name))) and not _has_an_entry_for_each_id(stored, labels, ids)


def _refuse_unexplained(stored: Stored, ids: SequenceColumn) -> None:
    """Refuse to train on every id while a column of an unknown name may say which ids to train on."""
    schema, explaining = stored.schema, (marks.DERIVED, marks.TOKENIZER, marks.VOCABULARY)
    for name in stored.names:
        if name in (ids.name, *_HARMLESS) or any(marks.mark_of(schema.field(name), mark) for mark in explaining):
            continue
        column = SequenceColumn.of(schema, name, ids)
        if _is_number(_item_type(schema, column)) and _has_an_entry_for_each_id(stored, column, ids, before_cut=True):
            raise TensorError(
                f"open_dataset: {name!r} has an entry for each id, so it may say what to train on. If so, name it in "
                f"`labels` or `loss_mask`. To train on every id, set `columns` to {ids.name!r}."
            )


def _has_an_entry_for_each_id(
    stored: Stored, column: SequenceColumn, ids: SequenceColumn, before_cut: bool = False
) -> bool:
    """Tell it from the first rows. `before_cut` allows for more entries where the ids fill their padded width."""
    if (arrays := stored.first_rows(list(dict.fromkeys([*ids.columns, *column.columns])))) is None:
        return False
    lengths, width = ids.read(arrays).lengths, arrays[ids.name].shape[1:]
    try:
        theirs = column.read(arrays, np.float64).lengths
    except TensorError:  # it has nulls, which labels and masks do not
        return False
    return np.array_equal(lengths, np.minimum(theirs, width[0]) if before_cut and width else theirs)


def _item_type(schema: pa.Schema, column: SequenceColumn) -> pa.DataType:
    """Return the type of the entries in a column's sequences, or the null type if it has no sequences."""
    type = schema.field(column.name).type
    for _ in range(1 + column.nested):
        type = type.value_type if is_sequence(type) else pa.null()
    return type


def _is_number(type: pa.DataType) -> bool:
    return bool(pa.types.is_integer(type) or pa.types.is_floating(type) or pa.types.is_boolean(type))
