"""The one schema of an input, from those of its files and folders and from what the user declared."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from beam_tensor.arguments import require_columns, require_new_column
from beam_tensor.arrow.casts import can_cast
from beam_tensor.arrow.schemas import identity, plain_schema
from beam_tensor.chunks import marks
from beam_tensor.chunks.joining import join_schemas
from beam_tensor.chunks.numeric_ids import SEVERAL_SPELLINGS
from beam_tensor.errors import TensorError
from beam_tensor.storage.inputs.foreign_types import check_class_labels, with_frames
from beam_tensor.storage.inputs.formats import TEXT_FORMATS, reading
from beam_tensor.storage.inputs.missing_columns import check_missing_columns
from beam_tensor.storage.inputs.options import SOURCE_FILE, SOURCE_ROW, Findings, ReadOptions
from beam_tensor.storage.inputs.times import with_text_for_times

_SOURCE_FIELDS = (pa.field(SOURCE_FILE, pa.string()), pa.field(SOURCE_ROW, pa.int64()))


class FileSchema(NamedTuple):
    """The columns of a file, which stands for all that are like it."""

    path: str
    format: str
    schema: pa.Schema
    partition_keys: tuple[str, ...]
    has_rows: bool
    has_all_names: bool  # False if they are only the declared ones, since the file is not parsed until workers count it

    @property
    def kind(self) -> Hashable:
        return self.format, identity(self.schema), self.partition_keys, self.has_rows, self.has_all_names


def input_schema(files: Sequence[FileSchema], key_types: Mapping[str, pa.DataType], options: ReadOptions) -> pa.Schema:
    check_class_labels(((file.path, file.schema) for file in files if file.has_rows), options.wants)
    known = (file for file in files if file.has_rows and file.has_all_names)
    check_missing_columns(((file.path, {*file.schema.names, *file.partition_keys}) for file in known), options)
    names = list(dict.fromkeys(name for file in files for name in (*file.schema.names, *file.partition_keys)))
    if not names and options.declared_names:  # only empty text files
        names = options.declared.schema.names
    if not names and options.drops_bad_rows and (bad := [file.path for file in files if file.has_rows]):
        raise TensorError(
            f"No row of {bad[0]} gives a column. To see what is wrong with them, set `bad_rows` to error."
        )
    if not names:
        raise TensorError(f"{files[0].path} has no columns. Write it again with some, or declare them in `types`.")

    fields = {field.name: field for field in options.declared.schema}
    wanted = [(file, _wanted(file, key_types, options)) for file in files]
    # A file without rows decides no type, but may be the only one to have a column.
    for file, schema in reversed(wanted):
        fields |= {} if file.has_rows else {field.name: field.with_nullable(True) for field in schema}
    joined = [(file.path, schema) for file, schema in wanted if file.has_rows]
    fields |= {field.name: field for field in join_schemas(joined or [(files[0].path, wanted[0][1])])}

    added = []
    for field in _SOURCE_FIELDS if options.source_columns else ():
        mend = "Leave it out of `columns`, or turn source_columns off."
        require_new_column("ReadSequences", field.name, list(filter(options.wants, names)), mend)
        fields[field.name] = field
        added.append(field.name)
    require_columns("ReadSequences", options.columns or (), [*names, *added])
    require_columns("ReadSequences", list(filter(options.wants, options.declared.schema.names)), names)
    return pa.schema(map(fields.get, dict.fromkeys([*(options.columns or names), *added])))


def settle_text(files: Sequence[FileSchema], options: ReadOptions) -> tuple[list[FileSchema], Findings]:
    """Give the text files the types that they would have in one file. Return one of each kind that is left."""
    settled, findings = list(files), Findings()
    for name, format in TEXT_FORMATS.items():
        if indices := [index for index, file in enumerate(files) if file.format == name]:
            schemas, found = format.settle([files[index].schema for index in indices], options)
            findings = findings.join(found)
            for index, schema in zip(indices, schemas, strict=True):
                settled[index] = files[index]._replace(schema=schema)
    distinct: dict[Hashable, FileSchema] = {}
    for file in settled:
        distinct.setdefault(file.kind, file)
    return list(distinct.values()), findings


def _wanted(file: FileSchema, key_types: Mapping[str, pa.DataType], options: ReadOptions) -> pa.Schema:
    keys = [pa.field(key, key_types.get(key, pa.string())) for key in file.partition_keys]
    with reading(file.path):
        own = pa.schema(field for field in file.schema if options.wants(field.name))
        own = plain_schema(with_frames(pa.Table.from_batches([], own)).schema)
        return pa.schema([*(_as_declared(field, options, file.has_rows) for field in own), *keys])


def _as_declared(field: pa.Field, options: ReadOptions, has_rows: bool) -> pa.Field:
    if (type := options.declared_type(field.name)) is None:
        return field
    if type == field.type:
        return marks.with_marks(field, {SEVERAL_SPELLINGS: None})
    if has_rows and any(key.startswith(b"beam_tensor.") for key in field.metadata or ()):
        raise TensorError(f"Column {field.name!r} is a tensor that this package wrote. Leave it out of `types`.")
    as_stored = with_text_for_times(type) if options.time_patterns(field.name) else type
    if has_rows and not can_cast(field.type, as_stored):
        raise TensorError(f"Column {field.name!r} is {field.type}, which cannot become {type}. Declare another type.")
    return pa.field(field.name, type)
