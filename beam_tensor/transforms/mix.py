"""Mixing sources by weight."""

from collections.abc import Mapping
from typing import Any

from beam_tensor.engine.transform import Dropping, arguments_of
from beam_tensor.plan.builder import Applied, Builder
from beam_tensor.plan.calls import StepCall
from beam_tensor.steps.concat import ConcatStep
from beam_tensor.steps.mix.step import MixStep


class Mix(Dropping):
    """Resample and shuffle the rows, so that each source has its weight's share.

    A source is taken in whole passes and then a seeded sample, so its rows repeat equally often, within one. The input
    must be bounded, in the global window and not yet batched. It may be a dict of sources, whose keys then fill the
    new column `by`: `{"web": web, "code": code} | Mix("source", {"web": 3, "code": 1})`.

    Args:
        by: The column that names each row's source.
        weights: A mapping from every source to a number. A weight of 0 leaves a source out.
        column: A list column. Shares and `total` are then of its items, and not of rows.
        total: The size of the result; by default the largest in which no row repeats.
        seed: An integer. None draws one now, which is logged and recorded in the manifest.
    """

    __init__ = arguments_of(MixStep)

    def add_to(self, builder: Builder, rows: Any, label: str) -> Applied:
        if isinstance(rows, Mapping):
            self.step.check_sources(list(map(str, rows)))
            rows = builder.concat(StepCall.of(ConcatStep, self.step.by), rows, label)
        return super().add_to(builder, rows, label)
