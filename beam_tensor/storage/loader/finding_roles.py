"""Finding which columns hold a model's ids, its labels and the masks that say what to train on."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beam_tensor.arrow.ragged import Indices
from beam_tensor.arrow.schemas import is_sequence
from beam_tensor.chunks import marks
from beam_tensor.errors import TensorError
from beam_tensor.storage.loader.arrays import Arrays
from beam_tensor.storage.loader.models import Kind
from beam_tensor.storage.loader.roles import ATTENTION_MASK, SEQ_LENGTHS, TOKEN_TYPES, Roles
from beam_tensor.storage.loader.sequences import SequenceColumn
from beam_tensor.storage.loader.tokens import holds_tokens, labels_of, tokenizer_of

# TRL's names for masks that are 1 on the tokens to train on.
_LOSS_MASKS = ("completion_mask", "assistant_masks")
# These say where the sequences start in rows that another tool packed.
_BOUNDARIES = (SEQ_LENGTHS, "position_ids")
# What other tools give beside the ids. None of it says what to train on.
_HARMLESS = (ATTENTION_MASK, TOKEN_TYPES, *_BOUNDARIES, "special_tokens_mask", "word_ids")


class Stored(NamedTuple):
    schema: pa.Schema
    names: Sequence[str]  # the columns that the caller chose
    first_rows: Callable[[Sequence[str]], Arrays | None]  # reads some columns. None if the output is empty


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
    foreign = [name for name in (ATTENTION_MASK, *_BOUNDARIES) if _is_foreign(schema, name, id_column)]
    may_be_packed = kind in (None, "causal") and not id_column.padding.packed
    boundaries = [name for name in foreign if name != ATTENTION_MASK and may_be_packed]
    return Roles(
        kind,
        id_column,
        beside(labels, pa.types.is_integer) if labels else None,
        classes,
        list(map(beside, masks)),
        beside(ATTENTION_MASK) if ATTENTION_MASK in foreign else None,
        beside(boundaries[0]) if boundaries else None,
        beside(TOKEN_TYPES) if TOKEN_TYPES in names and kind in (None, "encoder") else None,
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


def _is_foreign(schema: pa.Schema, name: str, ids: SequenceColumn) -> bool:
    """Tell whether there is a column of lists by this name that no step of ours made."""
    if name not in schema.names or marks.mark_of(schema.field(name), marks.DERIVED):
        return False
    return _is_number(_item_type(schema, SequenceColumn.of(schema, name, ids)))


def _is_another_text(stored: Stored, labels: SequenceColumn, ids: SequenceColumn) -> bool:
    """Tell whether labels were tokenised by themselves. A copy of the ids has a tokenizer too, but their lengths."""
    if not (tokenizer_of(stored.schema.field(labels.name)) and _is_number(_item_type(stored.schema, labels))):
        return False
    lengths = _first_lengths(stored, ids, labels)
    return lengths is None or not np.array_equal(*lengths)


def _refuse_unexplained(stored: Stored, ids: SequenceColumn) -> None:
    """Refuse to train on every id while a column of an unknown name may say which ids to train on."""
    schema, explaining = stored.schema, (marks.DERIVED, marks.TOKENIZER, marks.VOCABULARY)
    for name in stored.names:
        if name in (ids.name, *_HARMLESS) or any(marks.mark_of(schema.field(name), mark) for mark in explaining):
            continue
        column = SequenceColumn.of(schema, name, ids)
        lengths = _first_lengths(stored, ids, column) if _is_number(_item_type(schema, column)) else None
        if lengths and _were_equal(*lengths):
            raise TensorError(
                f"open_dataset: {name!r} has an entry for each id, so it may say what to train on. If so, name it in "
                f"`labels` or `loss_mask`. To train on every id, set `columns` to {ids.name!r}."
            )


def _first_lengths(stored: Stored, ids: SequenceColumn, other: SequenceColumn) -> tuple[Indices, Indices] | None:
    """Return the lengths of the first sequences in both columns, or None if there are none or some are null."""
    if (arrays := stored.first_rows(list(dict.fromkeys([*ids.columns, *other.columns])))) is None:
        return None
    try:
        return ids.read(arrays).lengths, other.read(arrays, np.float64).lengths
    except TensorError:
        return None


def _were_equal(of_ids: Indices, others: Indices) -> bool:
    """Allow for ids that were cut while the other column was not, unless it has one length, as an embedding does."""
    was_cut = len(set(others.tolist())) > 1 and np.array_equal(of_ids, np.minimum(others, of_ids.max(initial=0)))
    return was_cut or np.array_equal(of_ids, others)


def _item_type(schema: pa.Schema, column: SequenceColumn) -> pa.DataType:
    """Return the type of the entries in a column's sequences, or the null type if it has no sequences."""
    type = schema.field(column.name).type
    for _ in range(1 + column.nested):
        type = type.value_type if is_sequence(type) else pa.null()
    return type


def _is_number(type: pa.DataType) -> bool:
    return bool(pa.types.is_integer(type) or pa.types.is_floating(type) or pa.types.is_boolean(type))
