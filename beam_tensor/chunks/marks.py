"""Field metadata that says what a column is, for later steps and for readers of the output."""

import base64
from collections.abc import Mapping

import pyarrow as pa

# On a padded column: the column whose values sum to each row's count of real items. Empty once that is gone.
LENGTHS = b"beam_tensor.lengths"
# On a padded column: how many of its list levels were padded.
LEVELS = b"beam_tensor.levels"
# On a padded column: its pad value, where that is not the type's zero.
PAD_VALUE = b"beam_tensor.pad_value"
# On a padded column: "left", where that is the side of its padding.
SIDE = b"beam_tensor.side"
# On a packed column: the column whose non-zero cells mark its real items. Empty if there is none.
SEGMENTS = b"beam_tensor.segments"
# On a column that batches were bucketed by: the boundaries, joined by commas.
BOUNDARIES = b"beam_tensor.boundaries"
# On a column of ids: the name of the vocabulary that gave them.
VOCABULARY = b"beam_tensor.vocabulary"
# On ids that no vocabulary gave: "true" if 0, 1 and 2 are kept for padding, null and unknown all the same.
RESERVES_IDS = b"beam_tensor.reserves_ids"
# On integers that `Compute` made of such ids: "true". Which of them stand for null and unknown is no longer known.
CHANGED_IDS = b"beam_tensor.changed_ids"
# On what `Shift` made: "true". A 0 in it is no value, but says that there is nothing to predict.
TARGETS = b"beam_tensor.targets"
# On the `scored_column` of a split that also has the events of earlier splits: "true".
SCORED = b"beam_tensor.scored"
# On the lists that `Group` made of such a split, and on what `Select` kept without that column: the column's name.
SCORED_BY = b"beam_tensor.scored_by"
# On the lists that one `Group` made, whose entries belong to the same events: its key's columns, joined by commas.
GROUP = b"beam_tensor.group"
# On token ids: JSON with the tokenizer's `name` and `hash`, and the column of their `labels` or null.
TOKENIZER = b"beam_tensor.tokenizer"
# On token ids: the id that pads them unless a step is given a `value`, in decimal.
PAD_ID = b"beam_tensor.pad_id"
# On token ids: the special tokens that the tokenizer puts before and after each text, as BERT's [CLS] and [SEP].
# Their ids are joined by commas. Truncation keeps them.
OPENING_IDS = b"beam_tensor.opening_ids"
CLOSING_IDS = b"beam_tensor.closing_ids"
# On a column of labels: "true". Labels pad with `IGNORED_LABEL`.
LABELS = b"beam_tensor.labels"
# On a mask, positions or lengths, which describe other columns and hold no items of their own.
DERIVED = b"beam_tensor.derived"
# On a column with a value for each cell of a padded one, such as its mask: the `LENGTHS` of that column.
SHAPED_BY = b"beam_tensor.shaped_by"
PADDING = (LENGTHS, LEVELS, PAD_VALUE, SEGMENTS, SHAPED_BY, SIDE)

# The derived column that is 0 on the filler rows of a short batch.
ROW_MASK = "row_mask"
# The label that PyTorch's losses leave out.
IGNORED_LABEL = -100


def mark_of(field: pa.Field, key: bytes) -> str | None:
    value = (field.metadata or {}).get(key)
    return None if value is None else str(value.decode())


def with_marks(field: pa.Field, marks: Mapping[bytes, str | None]) -> pa.Field:
    """Set marks, and remove those given as None."""
    metadata = {**(field.metadata or {}), **marks}
    kept = {key: value for key, value in metadata.items() if value is not None}
    return pa.field(field.name, field.type, field.nullable, kept or None)


def of_items(field: pa.Field) -> dict[bytes, str]:
    """Return the marks that say what a column's items are, and so hold however those are laid out."""
    of_layout = {*PADDING, BOUNDARIES, DERIVED, GROUP, SCORED_BY}
    keys = {key for key in field.metadata or {} if key.startswith(b"beam_tensor.")} - of_layout
    return {key: field.metadata[key].decode() for key in sorted(keys)}


def has_padding(field: pa.Field) -> bool:
    return mark_of(field, LENGTHS) is not None or mark_of(field, SEGMENTS) is not None


def has_row_mask(schema: pa.Schema) -> bool:
    field = schema.field(ROW_MASK) if ROW_MASK in schema.names else None
    return field is not None and field.type == pa.int8() and bool(mark_of(field, DERIVED))


def integers_of(field: pa.Field, key: bytes) -> list[int]:
    """Return the integers of a mark that joins them by commas, or none if the field lacks it."""
    text = mark_of(field, key)
    return [int(integer) for integer in text.split(",")] if text else []


def boundaries_of(field: pa.Field) -> list[int]:
    return integers_of(field, BOUNDARIES)


def length_columns(field: pa.Field) -> list[str]:
    """Return the columns in which `Pad` put the lengths of each level. Its mark names that of the innermost."""
    if not (last := mark_of(field, LENGTHS)):
        return []
    levels = int(mark_of(field, LEVELS) or 1)
    return names_by_level(last.removesuffix(f"_{levels - 1}") if levels > 1 else last, levels)


def names_by_level(first: str, levels: int) -> list[str]:
    return [first] + [f"{first}_{level}" for level in range(1, levels)]


def derived_field(name: str, type: pa.DataType) -> pa.Field:
    return pa.field(name, type, nullable=False, metadata={DERIVED: "true"})


def encode_value(value: pa.Array) -> str:
    """Return an array of one item as text, exactly, with its type."""
    batch = pa.record_batch([value], ["value"])
    return base64.b64encode(batch.schema.serialize().to_pybytes() + batch.serialize().to_pybytes()).decode()


def decode_value(text: str, type: pa.DataType) -> pa.Array:
    """Return the item as `type`, to which its column may have been widened since."""
    data = pa.py_buffer(base64.b64decode(text))
    if pa.ipc.read_message(data).type != "schema":  # some stored outputs have the item alone
        return pa.ipc.read_record_batch(data, pa.schema([("value", type)])).column(0)
    value = pa.ipc.open_stream(data).read_next_batch().column(0)
    return value if value.type == type else value.cast(type)
