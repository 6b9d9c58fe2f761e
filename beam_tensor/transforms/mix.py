"""Mixing sources by weight."""

from collections.abc import Mapping
from typing import Any

from beam_tensor.engine.transform import Dropping, arguments_of
from beam_tensor.plan.builder import Applied, Builder
from beam_tensor.plan.calls import StepCall
from beam_tensor.steps.concat import ConcatStep
from beam_tensor.steps.mix.step import MixStep


class Mix(Dropping):
    """Resample and shuffle the rows, so that each source has the share that its weight gives it.

    A source is repeated whole as often as it fits, and the rest of its share is a random sample. The input must be
    bounded, in the global window and not yet in batches.

    The input may also be a dict of sources, whose keys then fill the new column `by`, as in
    `{"web": web, "code": code} | Mix("source", {"web": 3, "code": 1})`.

    Args:
        by: The column that names each row's source.
        weights: A dict with a number for every source. A weight of 0 leaves a source out.
        column: A list column. The shares and `total` then count its items, such as tokens, and not rows.
        total: The size of the result. The default is the largest size at which no row has to repeat.
        seed: An integer. None draws a seed, which is logged and recorded in the manifest.
    """

    __init__ = arguments_of(MixStep)

    def add_to(self, builder: Builder, rows: Any, label: str) -> Applied:
        if isinstance(rows, Mapping):
            self.step.check_sources(list(map(str, rows)))
            rows = builder.concat(StepCall.of(ConcatStep, self.step.by), rows, label)
        return super().add_to(builder, rows, label)
