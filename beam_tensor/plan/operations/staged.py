"""What the operations that run one of a step's stages have in common."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from beam_tensor.plan.account import Account
from beam_tensor.plan.graph import Operation
from beam_tensor.steps.step import Stage


@dataclass(frozen=True, eq=False, kw_only=True)
class Staged(Operation):
    stage: Stage
    # A hash of the step's arguments and seeds, and of which of its stages this is.
    fingerprint: str
    account: Account
    # What the stage made of a chunk of no rows. No pass changes a schema, so it is tried only once.
    schema: pa.Schema | None
    # The places at which it may give dead letters, each with their schema if that is known.
    dead_letters: Mapping[int, pa.Schema | None] = field(default_factory=dict)

    def identity(self) -> Any:
        return self.fingerprint, self.account.identity

    @property
    def stage_name(self) -> str:
        return type(self.stage).__name__.strip("_").removesuffix("Step")
