"""The types that rows travel in, and the one schema that several tables share."""

import copyreg
from collections.abc import Iterable

import pyarrow as pa

from beam_tensor.errors import TensorError
from beam_tensor.tables.limits import MAX_NESTING

# pyarrow's pickle of a fixed-size list forgets that its items are not null, so a schema would reach workers changed.
copyreg.pickle(pa.Schema, lambda schema: (pa.ipc.read_schema, (schema.serialize(),)))

_LISTS = (pa.ListType, pa.LargeListType, pa.ListViewType, pa.LargeListViewType)


def is_ragged(type: pa.DataType) -> bool:
    """Tell whether a type is a list whose length may differ from row to row."""
    return isinstance(type, _LISTS) and not pa.types.is_map(type)


def is_sequence(type: pa.DataType) -> bool:
    return is_ragged(type) or pa.types.is_fixed_size_list(type)


def holds_fixed_size_list(type: pa.DataType) -> bool:
    if isinstance(type, pa.BaseExtensionType):
        return holds_fixed_size_list(type.storage_type)
    children = (type.field(index).type for index in range(type.num_fields))
    return pa.types.is_fixed_size_list(type) or any(map(holds_fixed_size_list, children))


def plain_schema(schema: pa.Schema) -> pa.Schema:
    """Return a schema without dictionaries, run-end encoding or views.

    Slices of those carry all of their parent's data, which would cross the exchange again with every piece.
    The schema's own metadata goes too: it describes columns (to pandas, say) that the steps are about to change.
    """
    if repeated := {name for name in schema.names if len(schema.get_all_field_indices(name)) > 1}:
        raise TensorError(f"There are two columns named {min(repeated)!r}. Rename one of them.")
    return pa.schema([_plain_field(field, field.name, 0) for field in schema])


def _plain_field(field: pa.Field, column: str, depth: int) -> pa.Field:
    metadata = {key: value for key, value in (field.metadata or {}).items() if key != b"PARQUET:field_id"}
    return pa.field(field.name, _plain_type(field.type, column, depth), field.nullable, metadata or None)


def _plain_type(type: pa.DataType, column: str, depth: int) -> pa.DataType:
    if depth > MAX_NESTING:
        raise TensorError(f"Column {column!r} is nested more than {MAX_NESTING} levels deep. Leave it out.")

    def child(field: pa.Field) -> pa.Field:
        return _plain_field(field, column, depth + 1)

    if pa.types.is_dictionary(type) or pa.types.is_run_end_encoded(type):
        return _plain_type(type.value_type, column, depth)
    if isinstance(type, pa.BaseExtensionType):
        storage = _plain_type(type.storage_type, column, depth)
        return type if storage == type.storage_type else storage
    if pa.types.is_map(type):
        return pa.map_(child(type.key_field), child(type.item_field), type.keys_sorted)
    if is_sequence(type):
        item = child(type.value_field).with_name("item")
        if pa.types.is_fixed_size_list(type):
            return pa.list_(item, type.list_size)
        return pa.large_list(item) if isinstance(type, pa.LargeListType | pa.LargeListViewType) else pa.list_(item)
    if pa.types.is_struct(type):
        return pa.struct([child(field) for field in type])
    return {pa.string_view().id: pa.string(), pa.binary_view().id: pa.binary()}.get(type.id, type)


def unify(schemas: Iterable[tuple[str, pa.Schema]]) -> pa.Schema:
    """Return the schema that holds the rows of all the given plain schemas, each named for where it was found.

    Columns are matched by name, numbers are widened, and a column that some schemas lack may be null.
    """
    distinct: dict[pa.Schema, str] = {}
    for place, schema in schemas:
        distinct.setdefault(schema, place)
    found: dict[str, list[tuple[str, pa.Field]]] = {}
    for schema, place in distinct.items():
        for field in schema:
            found.setdefault(field.name, []).append((place, field))
    return pa.schema([_unify_column(fields, optional=len(fields) < len(distinct)) for fields in found.values()])


def unify_unordered(schemas: Iterable[pa.Schema]) -> pa.Schema:
    """Unify the schemas of tables that arrive in any order, so that the order of columns does not depend on it."""
    ordered = sorted(set(schemas), key=lambda schema: (-len(schema), str(schema)))
    return unify(("another" if index else "one table", schema) for index, schema in enumerate(ordered))


def _unify_column(fields: list[tuple[str, pa.Field]], optional: bool) -> pa.Field:
    merged = fields[0][1]
    for place, field in fields[1:]:
        if (wider := _merge(merged, field)) is None:
            other_place, other = next((entry for entry in fields if _merge(entry[1], field) is None), fields[0])
            raise TensorError(
                f"Column {field.name!r} is {other.type} in {other_place} but {field.type} in {place}. "
                "Give it one type, or leave it out."
            )
        merged = wider
    return merged.with_nullable(merged.nullable or optional)


def _merge(first: pa.Field, second: pa.Field) -> pa.Field | None:
    try:
        return pa.unify_schemas([pa.schema([first]), pa.schema([second])], promote_options="permissive").field(0)
    except pa.ArrowException:
        return None
