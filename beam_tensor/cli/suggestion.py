"""The job file that `inspect` offers to start from."""

import io
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import pyarrow as pa
from ruamel.yaml import YAML

from beam_tensor.arrow.schemas import is_sequence, ragged_levels
from beam_tensor.chunks.padding import holds_labels
from beam_tensor.cli.inputs import Settings
from beam_tensor.cli.lengths import Lengths, power_of_two
from beam_tensor.cli.raw_jobs import SHUFFLE, JobSteps, Steps, cut_with_labels, raw_steps
from beam_tensor.cli.text_shapes import Recognised, is_text
from beam_tensor.storage.inputs.column_profile import ColumnProfile

Profiles = Mapping[str, ColumnProfile]


def suggest_job(source: Settings, schema: pa.Schema, profiles: Profiles, groups: list[list[str]]) -> str:
    """`groups` are the ragged columns, by equal lengths."""
    overflow = "truncate" if _may_be_cut(schema, groups) else "drop"
    pads = [_pad_step(names, schema, profiles, overflow) for names in groups]
    cuts = [step for names, pad in zip(groups, pads, strict=True) for step in _cut_before(names, pad["pad"], schema)]
    return _job(source, JobSteps([*cuts, SHUFFLE, *pads, {"batch": {"size": 32}}]))


def suggest_raw_job(source: Settings, data: Recognised, profiles: Profiles, rows: int) -> str:
    """Return no job if the data leaves a doubt, since a wrong one would run just as well."""
    if data.doubt:
        return ""
    source = {**source, "columns": [*data.columns.values(), *chain(*data.features.values())]}
    return _job(source, raw_steps(data, [name for name, profile in profiles.items() if profile.null_rows], rows))


def item_type(type: pa.DataType) -> pa.DataType:
    return item_type(type.value_type) if ragged_levels(type) else type


def _may_be_cut(schema: pa.Schema, groups: list[list[str]]) -> bool:
    """A sequence that is cut no longer matches one that goes with it, as sound goes with its transcript."""
    is_signal = all(_holds_floats(schema.field(name).type) for names in groups for name in names)
    return len(groups) == 1 and not (is_signal and any(map(is_text, schema.types)))


def _holds_floats(type: pa.DataType) -> bool:
    return _holds_floats(type.value_type) if is_sequence(type) else bool(pa.types.is_floating(type))


def _pad_step(names: list[str], schema: pa.Schema, profiles: Profiles, overflow: str) -> dict[str, Any]:
    """Pad to the least power of two that holds 99 lists in 100."""
    levels = [Lengths(counts) for counts in profiles[names[0]].lengths]
    widths = [power_of_two(level.percentile(99)) for level in levels]
    step: dict[str, Any] = {"columns": _one_or_all(names), "length": _one_or_all(widths)}
    if any(level.percentile(100) > width for level, width in zip(levels, widths, strict=True)):
        step["overflow"] = overflow
    if any(profiles[name].null_items for name in names):
        step["null_items"] = "pad"
    length_column = f"{names[0]}_length"
    while length_column in profiles:
        step["length_column"] = length_column = f"padded_{length_column}"
    return {"pad": step}


def _cut_before(names: list[str], pad: Mapping[str, Any], schema: pa.Schema) -> Steps:
    cuts_labels = "labels" in names and holds_labels(schema.field("labels")) and pad.get("overflow") == "truncate"
    return cut_with_labels(names, pad["length"]) if cuts_labels and isinstance(pad["length"], int) else []


def _one_or_all(values: Sequence[Any]) -> Any:
    return values[0] if len(values) == 1 else values


def _job(source: Settings, job: JobSteps) -> str:
    first = (
        f"input: {_yaml({**source}, flow=True)}" if len(source) > 1 else _yaml({"input": source["path"]}, flow=False)
    )
    lines = [first, "steps:", *_lines(job.steps, "  ")]
    lines += ["branches:"] if job.branches else []
    for name, steps in job.branches.items():
        lines += [f"  {name}:", *_lines(steps, "    ")]
    lines += ["serve:", *_lines(job.serve, "  ")] if job.serve else []
    return "\n".join([*lines, "output: out/", ""])


def _lines(steps: Sequence[dict[str, Any]], indent: str) -> list[str]:
    entries = (entry for step in steps for entry in step.items())
    return [f"{indent}- {name}: {_yaml(arguments, flow=True)}{_note(arguments)}" for name, arguments in entries]


def _note(arguments: Mapping[str, Any]) -> str:
    return "  # name your model's tokenizer" if "tokenizer" in arguments else ""


def _yaml(value: dict[str, Any], flow: bool) -> str:
    yaml, text = YAML(), io.StringIO()
    yaml.default_flow_style, yaml.width = flow, 1 << 30
    yaml.dump(value, text)
    return text.getvalue().strip()
