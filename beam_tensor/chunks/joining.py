"""Putting together rows from several files, inputs or tables, so that a cell means the same in all of them."""

import json
from collections.abc import Iterable
from typing import NamedTuple

import pyarrow as pa

from beam_tensor.arrow.conform import conform
from beam_tensor.arrow.schemas import unify
from beam_tensor.chunks import marks
from beam_tensor.errors import TensorError

# On ids that were read from an output: a hash of the vocabulary that gave them.
VOCABULARY_DIGEST = b"beam_tensor.vocabulary_digest"


class _Encoding(NamedTuple):
    """What gave a column its ids."""

    digest: str
    name: str
    mend: str


def join_schemas(schemas: Iterable[tuple[str, pa.Schema]]) -> pa.Schema:
    """Like `unify`, but refuse a column whose cells would mean one thing in some rows and another in the rest."""
    places = list(schemas)
    check_marks_agree(places)
    return unify(places)


def check_marks_agree(schemas: Iterable[tuple[str, pa.Schema]]) -> None:
    places = list(schemas)
    _check_layouts_agree(places)
    _check_ids_agree(places)


def _check_ids_agree(schemas: Iterable[tuple[str, pa.Schema]]) -> None:
    first_seen: dict[str, tuple[str, _Encoding]] = {}
    for place, schema in schemas:
        for field in schema:
            if encoding := _encoding_of(field):
                other_place, other = first_seen.setdefault(field.name, (place, encoding))
                if encoding.digest != other.digest:
                    raise TensorError(
                        f"The ids in column {field.name!r} come from {other.name} in {other_place} but from "
                        f"{encoding.name} in {place}, so one id would stand for two things. {encoding.mend}"
                    )


def _encoding_of(field: pa.Field) -> _Encoding | None:
    if (tokenizer := marks.mark_of(field, marks.TOKENIZER)) is not None:
        about = json.loads(tokenizer)
        name = f"the tokenizer {about['name']} ({about['hash'][:8]})"
        return _Encoding(about["hash"], name, "Tokenize both with one tokenizer.")
    if marks.mark_of(field, marks.VOCABULARY) is not None and (digest := marks.mark_of(field, VOCABULARY_DIGEST)):
        mend = (
            "Encode both with one, by `load` in Vocabulary. If one vocabulary extends the other, "
            "read both outputs as one input, with a list of paths."
        )
        return _Encoding(digest, f"the vocabulary {digest[:8]}", mend)
    return None


def _check_layouts_agree(schemas: Iterable[tuple[str, pa.Schema]]) -> None:
    first_seen: dict[str, tuple[str, str]] = {}
    for place, schema in schemas:
        for field in schema:
            if pa.types.is_null(field.type):
                continue
            kind = _kind_of(field)
            other_place, other_kind = first_seen.setdefault(field.name, (place, kind))
            if kind != other_kind:
                raise TensorError(
                    f"Column {field.name!r} is {other_kind} in {other_place} but {kind} in {place}. "
                    "Read each by itself, Unpad those that are padded, and then join them."
                )


def join_rows(table: pa.Table | pa.RecordBatch, schema: pa.Schema) -> pa.Table:
    """Bring rows to the joined schema. If other rows brought a `row_mask`, these are real."""
    joined = conform(table, schema)
    if marks.has_row_mask(schema) and marks.ROW_MASK not in table.schema.names:
        real = pa.repeat(pa.scalar(1, pa.int8()), joined.num_rows)
        return joined.set_column(schema.get_field_index(marks.ROW_MASK), schema.field(marks.ROW_MASK), real)
    return joined


def _kind_of(field: pa.Field) -> str:
    if (lengths := marks.mark_of(field, marks.LENGTHS)) is not None:
        side = marks.mark_of(field, marks.SIDE) or "right"
        return f"padded on the {side}, " + (f"with lengths in {lengths!r}" if lengths else "without its lengths")
    if (segments := marks.mark_of(field, marks.SEGMENTS)) is not None:
        return "packed, " + (f"with segments in {segments!r}" if segments else "without its segments")
    return "plain"
