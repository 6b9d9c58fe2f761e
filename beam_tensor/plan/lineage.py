"""What some rows were made from: their input files, and the tables that were fitted or loaded on the way."""

from collections.abc import Iterable

from beam_tensor.errors import TensorError
from beam_tensor.plan.graph import Node, upstream
from beam_tensor.plan.operations.fit import LoadAll
from beam_tensor.plan.operations.map import Zip
from beam_tensor.plan.operations.sources import Given, Read


def files_of(rows: Node) -> frozenset[tuple[str, int, int]]:
    """Return the path, size and stamp of each input file."""
    files: set[tuple[str, int, int]] = set()
    for node in upstream([rows]):
        if isinstance(node.op, Read):
            files.update((file.path, file.size, file.stamp) for file in node.op.files.files)
        elif isinstance(node.op, Given):
            files.update(node.op.files)
    return frozenset(files)


def tables_met(outputs: Iterable[Node]) -> tuple[tuple[str, Node], ...]:
    """Return the name of each fitted table that some rows have met, with the node that gives it."""
    return tuple(dict.fromkeys(table for node in upstream(outputs) for table in _tables_used_by(node)))


def tables_of(step: str, outputs: Iterable[Node]) -> dict[str, Node]:
    """The same by name, for rows that are to be joined or saved together."""
    tables: dict[str, Node] = {}
    for name, giver in tables_met(outputs):
        if tables.setdefault(name, giver) != giver:
            raise TensorError(
                f"{step}: column {name!r} was fitted separately for two sets of rows, so they would not agree. "
                "Fit it once: before they part, after they are joined, or on the dict of splits with `fit_on`."
            )
    return tables


def giver_of(name: str, node: Node) -> Node:
    """Return the input that gives a node the fitted table of this name."""
    giver = next(input for input in node.inputs[len(node.row_inputs) :] if name in input.facts.fitted)
    if isinstance(giver.op, LoadAll):  # a saved table is the same one, whichever others were loaded with it
        return Node.of(next(load for load in giver.op.loads if load.table_name == name))
    return giver


def _tables_used_by(node: Node) -> list[tuple[str, Node]]:
    if isinstance(node.op, Zip):
        return [(name, giver_of(name, node)) for name in node.op.table_names]
    if isinstance(node.op, Given):
        return list(node.op.tables)
    return []
