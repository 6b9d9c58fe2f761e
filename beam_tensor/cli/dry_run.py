"""What `beam-tensor run --dry-run` prints."""

import re

from beam_tensor.arrow.limits import format_bytes
from beam_tensor.arrow.sizes import fixed_row_bytes, rows_vary
from beam_tensor.chunks.facts import Facts
from beam_tensor.chunks.tally import UNLISTED
from beam_tensor.cli.display import column_facts, plural, short_path, show
from beam_tensor.job.planning import PlannedJob
from beam_tensor.plan.explain import Stage, stages_of
from beam_tensor.plan.graph import Node, upstream
from beam_tensor.plan.operations.exchange import Exchange
from beam_tensor.plan.operations.map import Map
from beam_tensor.plan.operations.sinks import DeadLetters
from beam_tensor.plan.operations.sources import Read
from beam_tensor.plan.passes import optimise
from beam_tensor.steps.number import Sorting
from beam_tensor.steps.step import Step

_UNKNOWN = "known only after the run"


def show_plan(planned: PlannedJob, runner: str) -> None:
    for name, source in planned.sources.items():
        show(f"Input: {name}" if name else "Input", [*_stored(source), *_describe(source.facts, "about")])
    stages = stages_of(optimise(planned.plan))
    lines = [line for number, stage in enumerate(stages, 1) for line in _stage_lines(number, stage)]
    show("Plan", [*lines, ("spill", _spill(stages)), ("runner", runner)])
    for output, rows in zip(planned.destination.outputs, planned.outputs, strict=True):
        # Footers do not tell how many items a step leaves out.
        described = _describe(rows.facts, "at most about")
        fitted = [("fitted", ", ".join(rows.facts.fitted))] if rows.facts.fitted else []
        show(f"Output: {short_path(output.folder)}, as {output.format}", [*described, *fitted])
    for output in planned.destination.dead_letters:
        show(f"Dropped rows: {short_path(output.folder)}, as {output.format}", [])
    show("Dry run: nothing was written.", [])


def _stored(source: Node) -> list[tuple[str, str]]:
    if not isinstance(source.op, Read):
        return []
    files = source.op.files.files
    return [("files", f"{len(files):,}, of {format_bytes(sum(file.size for file in files))}")]


def _stage_lines(number: int, stage: Stage) -> list[tuple[str, str]]:
    lines = [f"{node.op.label}: {_action(node)}" for node in stage.nodes]
    if stage.trips:
        lines[0] += f", in {_spill([stage])}"
    return [("" if index else f"stage {number}", line) for index, line in enumerate(dict.fromkeys(lines))]


def _action(node: Node) -> str:
    op = node.op
    if isinstance(op, Map) and not isinstance(op.stage, Step):  # one of a step's several stages
        return re.sub(r"(?<!^)(?=[A-Z])", " ", op.stage_name).lower()
    if isinstance(op, Exchange) and op.account.step == UNLISTED:
        verb = "sort" if isinstance(op.stage, Sorting) else "number"
        are_dropped = any(isinstance(each.op, DeadLetters) for each in upstream([node]))
        return f"{verb} the dropped rows" if are_dropped else f"{verb} rows"
    return op.action


def _spill(stages: list[Stage]) -> str:
    trips, sizes = sum(stage.trips for stage in stages), [stage.spilled for stage in stages if stage.trips]
    if not trips:
        return "none"
    if not (known := sum(filter(None, sizes))):
        return plural(trips, "trip")
    estimate = "more than" if None in sizes else "about"
    return f"{plural(trips, 'trip')} of {estimate} {format_bytes(known)}{' in all' * (trips > 1)}"


def _describe(facts: Facts, estimate: str) -> list[tuple[str, str]]:
    rows, schema, bound = facts.row_limit, facts.schema, "at most " * (facts.rows is None)
    lines = [("rows", _UNKNOWN if rows is None else f"{bound}{rows:,}")]
    if facts.batch_size:
        batches = "" if rows is None else f"{bound}{-(-rows // facts.batch_size):,} "
        lines.append(("batches", f"{batches}of up to {plural(facts.batch_size, 'row')}"))
    if schema is None:
        return lines
    if not rows_vary(schema):
        each = fixed_row_bytes(schema)
        size = f"{format_bytes(each)} a row" if rows is None else f"{bound}{format_bytes(each * rows)}"
    elif rows is None or facts.size is None or facts.grown:
        size = None
    else:
        size = f"{estimate} {format_bytes(facts.size)}"
    return [*lines, ("size", f"{size}, before compression" if size else _UNKNOWN), *column_facts(schema)]
