"""Reading an input outside a job."""

import os
import re
from collections.abc import Callable, Mapping
from inspect import signature
from typing import Any, TypeVar

from beam_tensor.arguments import check_choice
from beam_tensor.errors import TensorError
from beam_tensor.job.safe_yaml import parse_yaml
from beam_tensor.storage.inputs.options import ReadOptions, read_options

Settings = Mapping[str, Any]  # the keys of a job's input, beside its path
_KEYS = list(signature(read_options).parameters)
# The messages that blame one line of JSON.
_BAD_LINE = re.compile(r"In line \d+, .*(remove that line|object on each line)")
_Result = TypeVar("_Result")


def parse_settings(text: str | None) -> Settings:
    settings = parse_yaml(os.fsencode(text), "--settings")[0] if text else {}
    if not isinstance(settings, dict):
        raise TensorError(f"--settings must be a mapping such as '{{csv: {{delimiter: \";\"}}}}', not {text!r}.")
    return settings


def read_with_settings(read: Callable[[ReadOptions], _Result], settings: Settings) -> _Result:
    """Read with the given settings, and say where they go if an error names one."""
    for key in settings:
        check_choice("A key of settings", key, _KEYS)
    options = read_options(**settings)
    try:
        return read(options)
    except TensorError as error:
        if _BAD_LINE.search(str(error)) and not options.drops_bad_rows:
            mend = "To go on without such lines, put `bad_rows` in `settings`: --settings '{bad_rows: drop}'."
            raise TensorError(f"{error} {mend}") from error
        if any(f"`{key}`" in str(error) for key in _KEYS):
            raise TensorError(f"{error} Outside a job, such keys go in `settings` (--settings).") from error
        raise
