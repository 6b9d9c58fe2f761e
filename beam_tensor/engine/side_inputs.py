"""Side inputs that every runner can take."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any

from beam_tensor.engine.apply import apply
from beam_tensor.engine.options import is_runner


def untagged(side_inputs: Sequence[Any], label: str) -> tuple[Any, ...]:
    """Beam's BundleBasedDirectRunner crashes on a side input that is a tagged output, so such a one is copied."""
    views = []
    for index, view in enumerate(side_inputs):
        pcoll = getattr(view, "pvalue", None)
        if pcoll is not None and pcoll.tag is not None and _may_be_bundle_based(pcoll.pipeline.runner):
            view = copy.copy(view)
            view.pvalue = pcoll | f"{label}.Untag{index or ''}" >> apply(_unchanged, pcoll.element_type)
        views.append(view)
    return tuple(views)


def _may_be_bundle_based(runner: Any) -> bool:
    return any(
        is_runner(runner, name) for name in ("BundleBasedDirectRunner", "SwitchingDirectRunner", "InteractiveRunner")
    )


def _unchanged(element: Any) -> Iterator[Any]:
    yield element
