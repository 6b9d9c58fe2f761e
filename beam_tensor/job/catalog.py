"""The steps that a job file can name. Each is imported only when it is used, and none imports Beam."""

import pkgutil
from collections.abc import Callable

from beam_tensor.job.step_list import STEPS
from beam_tensor.steps.step import Step

# What a job's inputs and outputs stand for.
_ENDS = {
    "read_sequences": "storage.inputs.step:ReadStep",
    "rows": "steps.rows:RowsStep",
    "write_tensors": "storage.outputs.step:WriteStep",
}


def step_class(key: str) -> Callable[..., Step]:
    found: Callable[..., Step] = pkgutil.resolve_name(f"beam_tensor.{_ENDS.get(key) or STEPS[key]}")
    return found
