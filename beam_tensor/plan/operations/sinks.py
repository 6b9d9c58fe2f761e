"""The operations that end a plan, or give a second output."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from beam_tensor.chunks.facts import Facts, Positions
from beam_tensor.plan.graph import Operation
from beam_tensor.steps.attachment import Attachment
from beam_tensor.storage.outputs.destination import Destination


@dataclass(frozen=True, eq=False, kw_only=True)
class Sink(Operation):
    """Writes one input to each member of a destination. The inputs after those give the fitted tables."""

    destination: Destination
    # From the name that each fitted table is saved under to the name that it has in the plan.
    tables: Mapping[str, str]
    # What serving needs of a job file: the manifest's `job`, the steps' files by name, and each input's schema.
    job: dict[str, Any] | None = None
    files: Mapping[str, Attachment] = field(default_factory=dict)
    input_schemas: Mapping[str, pa.Schema] | None = None

    def identity(self) -> Any:
        return repr(self.destination), self.tables

    def count_row_inputs(self, inputs: int) -> int:
        return len(self.destination.members)

    @property
    def action(self) -> str:
        return "write"

    def facts(self, *inputs: Facts) -> Facts:
        return Facts()


@dataclass(frozen=True, eq=False, kw_only=True)
class DeadLetters(Operation):
    """The rows that its inputs dropped, as plain tables."""

    schema: pa.Schema | None

    def identity(self) -> Any:
        return None

    def count_row_inputs(self, inputs: int) -> int:
        return 0

    @property
    def action(self) -> str:
        return "set dropped rows aside"

    def facts(self, *inputs: Facts) -> Facts:
        rows = inputs[0]
        return Facts(self.schema, positions=Positions.NONE, bounded=rows.bounded, windowed=rows.windowed)


@dataclass(frozen=True, eq=False, kw_only=True)
class FromTables(Operation):
    """Dead letters as chunks, whose counts begin again."""

    def identity(self) -> Any:
        return None

    def count_row_inputs(self, inputs: int) -> int:
        return 0

    @property
    def action(self) -> str:
        return "set dropped rows aside"

    def facts(self, *inputs: Facts) -> Facts:
        return inputs[0]
