"""Which windows and triggers a step that gathers a pane's rows can honour."""

from typing import Any

import apache_beam as beam
from apache_beam.transforms.trigger import AccumulationMode, AfterWatermark, DefaultTrigger

from beam_tensor.errors import TensorError


def check_windowing(step: str, pcoll: beam.PCollection, needs_whole_windows: bool = False) -> None:
    windowing, trigger = pcoll.windowing, pcoll.windowing.triggerfn
    if isinstance(windowing.windowfn, beam.window.GlobalWindows) and isinstance(trigger, DefaultTrigger):
        raise TensorError(f"{step} needs unbounded input to be in windows. Put beam.WindowInto before it.")
    if _counts_elements(trigger.to_runner_api(None)):
        raise TensorError(
            f"{step} cannot honour the trigger {trigger}, because Beam would count whole tables and not their rows. "
            "Use AfterWatermark, AfterProcessingTime or AfterCount(1)."
        )
    if not _may_fire_again(pcoll):
        return
    if windowing.accumulation_mode == AccumulationMode.DISCARDING:
        if needs_whole_windows:
            raise TensorError(
                f"{step} must see all rows of a window, but this one may fire early or late, and then forgets them. "
                "Set accumulation_mode=ACCUMULATING in WindowInto, or use the default trigger and no allowed_lateness."
            )
    elif _has_fired(pcoll):
        raise TensorError(
            f"{step} would count rows twice: an earlier step sends a window's rows again at each firing, and this one "
            "would add them to those that it has. Put a WindowInto with accumulation_mode=DISCARDING between the two."
        )


def _counts_elements(trigger: Any) -> bool:
    """`trigger` is a protocol buffer of a trigger, or of a part of one."""
    parts = [value for field, value in trigger.ListFields() if field.message_type]
    inner = [each for part in parts for each in ([part] if hasattr(part, "ListFields") else part)]
    is_count = trigger.DESCRIPTOR.name == "ElementCount" and trigger.element_count > 1
    return is_count or any(map(_counts_elements, inner))


def _may_fire_again(pcoll: beam.PCollection) -> bool:
    trigger = pcoll.windowing.triggerfn
    at_the_end = isinstance(trigger, DefaultTrigger) or (isinstance(trigger, AfterWatermark) and not trigger.early)
    return not at_the_end or (not pcoll.is_bounded and pcoll.windowing.allowed_lateness > 0)


def _has_fired(pcoll: beam.PCollection) -> bool:
    """Tell whether rows have been grouped since they were last put in windows."""
    step = pcoll.producer
    if isinstance(step.transform, beam.GroupByKey) and "Reshuffle" not in step.full_label:
        return True
    inputs = [] if isinstance(step.transform, beam.WindowInto) else step.inputs
    return any(_has_fired(input) for input in inputs if isinstance(input, beam.PCollection))
