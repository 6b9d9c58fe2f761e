"""The operations that start a plan."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from beam_tensor.chunks.facts import Facts
from beam_tensor.plan.graph import Node, Operation
from beam_tensor.plan.saved_tables import read_saved
from beam_tensor.steps.rows import RowsStep
from beam_tensor.storage.inputs.formats import reading
from beam_tensor.storage.inputs.plan import ReadPlan
from beam_tensor.storage.inputs.read import schema_as_read
from beam_tensor.storage.stores import store_for


@dataclass(frozen=True, eq=False, kw_only=True)
class Source(Operation):
    # A hash of the source's arguments, of its files and of the settings.
    fingerprint: str

    def identity(self) -> Any:
        return self.fingerprint


@dataclass(frozen=True, eq=False, kw_only=True)
class Read(Source):
    """The rows of some files."""

    paths: tuple[str, ...]
    files: ReadPlan
    # Whether it gives only its tasks, which the `Zip` after it reads once the tables have come.
    is_deferred: bool = False
    # The columns of text that its chunks hold as dictionaries.
    dictionaries: tuple[str, ...] = ()

    def identity(self) -> Any:
        return self.fingerprint, self.is_deferred, self.dictionaries

    @property
    def action(self) -> str:
        return "read"

    def facts(self, *inputs: Facts) -> Facts:
        files, cut = self.files, self.cut
        return Facts(
            schema_as_read(files.schema, files.options), files.rows, files.size, measured=True, cut=cut, grain=cut.grain
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Generate(Source):
    """Rows that hold only their own number."""

    step: RowsStep

    @property
    def action(self) -> str:
        return "make rows"

    def facts(self, *inputs: Facts) -> Facts:
        step, cut = self.step, self.cut
        return Facts(step.schema, step.rows, step.rows * step.row_bytes, measured=True, cut=cut, grain=cut.grain)


@dataclass(frozen=True, eq=False, kw_only=True)
class Given(Source):
    """Rows that were made outside this plan, such as a PCollection or a request."""

    known: Facts
    # Only whoever runs the plan understands it.
    value: Any = None
    # The path, size and stamp of each file that the rows came from, and the fitted tables that they have met.
    files: frozenset[tuple[str, int, int]] = frozenset()
    tables: tuple[tuple[str, Node], ...] = ()

    @property
    def action(self) -> str:
        return "take rows"

    def facts(self, *inputs: Facts) -> Facts:
        return replace(self.known, grain=self.cut.grain)


@dataclass(frozen=True, eq=False, kw_only=True)
class GivenTables(Source):
    """Tables that were fitted outside this plan."""

    names: tuple[str, ...]
    value: Any

    @property
    def action(self) -> str:
        return "take fitted tables"

    def facts(self, *inputs: Facts) -> Facts:
        return Facts(fitted=self.names)


@dataclass(frozen=True, eq=False, kw_only=True)
class Load(Source):
    """A fitted table from a file."""

    path: str
    table_name: str
    restore: Callable[[pa.Table], pa.Table]

    @property
    def action(self) -> str:
        return "load a fitted table"

    def facts(self, *inputs: Facts) -> Facts:
        return Facts(fitted=(self.table_name,))


def is_deferred(rows: Node) -> bool:
    return isinstance(rows.op, Read) and rows.op.is_deferred


def load_table(path: str, restore: Callable[[pa.Table], pa.Table]) -> pa.Table:
    with reading(path), store_for(path).open(path) as file:
        return restore(read_saved(path, file))
