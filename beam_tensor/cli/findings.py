"""What `inspect` finds in an input. The JSON form and the terminal form are both made from this."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from beam_tensor.arrow.sizes import fixed_bytes
from beam_tensor.cli.display import shape_of
from beam_tensor.cli.inputs import Settings, read_with_settings
from beam_tensor.cli.lengths import Lengths
from beam_tensor.cli.recognition import recognise
from beam_tensor.cli.suggestion import item_type, suggest_job, suggest_raw_job
from beam_tensor.storage.head import planned_head
from beam_tensor.storage.inputs.column_profile import ColumnProfile
from beam_tensor.storage.inputs.counting import counted_here
from beam_tensor.storage.inputs.plan import plan_read
from beam_tensor.storage.inputs.profile import CHUNK_BYTES, profile_input
from beam_tensor.storage.store import Store, absolute

PERCENTILES = {"min": 0, "p50": 50, "p90": 90, "p99": 99, "max": 100}
_SAMPLE_ROWS = 10_000


def input_findings(store: Store, path: str, settings: Settings) -> dict[str, Any]:
    plan = read_with_settings(lambda options: plan_read(store, [absolute(path)], options, CHUNK_BYTES), settings)
    plan = counted_here(store, plan, CHUNK_BYTES)
    profiles = profile_input(store, plan)
    groups = _parallel_columns(profiles)
    # One reader takes both kinds of JSON file, and only an array has a layout.
    formats = sorted({"json" if file.format == "jsonl" and file.layout else file.format for file in plan.files})
    source = {"path": path, **settings}
    if raw := recognise(planned_head(store, plan, _SAMPLE_ROWS, CHUNK_BYTES)):
        job = suggest_raw_job(source, raw, profiles, plan.rows or 0)
    else:
        job = suggest_job(source, plan.schema, profiles, groups)
    return {
        "kind": "input",
        "path": absolute(path),
        "files": len(plan.files),
        "formats": formats,
        "rows": plan.rows,
        "columns": [_column(field, profiles[field.name]) for field in plan.schema],
        "sequences": [_sequences([*map(plan.schema.field, names)], profiles[names[0]], not raw) for names in groups],
        "recognised": raw._asdict() if raw else None,
        "job": job,
    }


def _column(field: pa.Field, profile: ColumnProfile) -> dict[str, Any]:
    return {
        "name": field.name,
        "type": str(field.type),
        "shape": shape_of(field),
        "null_rows": profile.null_rows,
        "null_items": profile.null_items,
    }


def _parallel_columns(profiles: Mapping[str, ColumnProfile]) -> list[list[str]]:
    """Group the ragged columns that have equal lengths in every row."""
    groups = defaultdict(list)
    for name, profile in profiles.items():
        if profile.lengths:
            groups[len(profile.lengths), profile.fingerprint].append(name)
    return list(groups.values())


def _sequences(fields: Sequence[pa.Field], profile: ColumnProfile, with_widths: bool) -> dict[str, Any]:
    levels = [Lengths(counts) for counts in profile.lengths]
    rows, item_bytes = levels[0], sum(fixed_bytes(item_type(field.type)) for field in fields)
    widths = rows.likely_widths() if with_widths and len(levels) == 1 and rows.items else []
    return {
        "columns": [field.name for field in fields],
        "items": levels[-1].items,
        "lengths": [
            {"mean": level.items / max(1, level.lists), **{key: level.percentile(p) for key, p in PERCENTILES.items()}}
            for level in levels
        ],
        "histogram": [bin._asdict() for bin in rows.histogram()],
        "widths": [rows.cost(width, item_bytes)._asdict() for width in widths],
    }
