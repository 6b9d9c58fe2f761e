"""Leaving text as Parquet's dictionaries and indices, where no step looks at it until `Vocabulary` replaces it.

Each distinct value of a chunk is then counted, spilled and looked up once, and not once for each row. Schemas in the
plan still show the plain type, since nothing that a user sees has the other.
"""

from collections.abc import Iterable

import pyarrow as pa

from beam_tensor.arrow.sizes import TEXTS
from beam_tensor.plan.graph import Node, Plan
from beam_tensor.plan.operations.fit import Fit
from beam_tensor.plan.operations.map import Map, Zip
from beam_tensor.plan.operations.sources import Read

# The columns that must be decoded. None stands for all.
_Names = frozenset[str] | None


def keep_dictionaries(plan: Plan) -> Plan:
    decoded: dict[Node, _Names] = {}
    for node in reversed(plan.nodes):
        needs = (_needs(reader, decoded[reader]) for reader in plan.readers[node])
        decoded[node] = None if node in plan.outputs or not plan.readers[node] else _union(needs)

    def keep(old: Node, node: Node) -> Node:
        if not isinstance(node.op, Read) or (needed := decoded[old]) is None:
            return node
        names = tuple(name for name in _stored_texts(node.op) if name not in needed)
        return node.with_op(dictionaries=names) if names else node

    return plan.rewrite(keep)


def _needs(reader: Node, later: _Names) -> _Names:
    """Return what a node needs of its input, given what the nodes after it need of its result."""
    op, schema = reader.op, reader.inputs[0].facts.schema
    if schema is None:
        return None
    if isinstance(op, Fit):
        return _union(estimator.step.needs_decoded(schema) for estimator in op.estimators)
    if not isinstance(op, Map | Zip):
        return None
    maps = op.maps if isinstance(op, Zip) else (op,)
    for map, before in reversed([*zip(maps, [schema, *(map.schema for map in maps)], strict=False)]):
        if before is None or map.schema is None or map.dead_letters:
            return None
        passed_on = (frozenset(map.schema.names) if later is None else later) - map.stage.replaces_text
        later = _union([passed_on, map.stage.needs_decoded(before)])
    return later


def _union(needs: Iterable[_Names]) -> _Names:
    all_needs = list(needs)
    return None if None in all_needs else frozenset().union(*filter(None, all_needs))


def _stored_texts(read: Read) -> list[str]:
    """Return the columns of text that come from Parquet as they are stored."""
    files, options = read.files.files, read.files.options
    if options.drops_bad_rows or options.source_columns or any(file.format != "parquet" for file in files):
        return []
    converted = {
        *options.declared_names,
        *dict(options.time_formats),
        *(key for file in files for key, _ in file.partition),
    }
    schema: pa.Schema = read.files.schema
    return [field.name for field in schema if field.type in TEXTS and field.name not in converted]
