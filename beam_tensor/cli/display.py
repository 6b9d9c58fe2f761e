"""Plans and reports as the terminal shows them."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator

import pyarrow as pa
from rich.console import Console
from rich.table import Table
from rich.text import Text

from beam_tensor.arrow.bfloat16 import is_bfloat16
from beam_tensor.arrow.limits import format_bytes
from beam_tensor.arrow.schemas import is_sequence
from beam_tensor.chunks.tally import RULES
from beam_tensor.cli.failures import printable
from beam_tensor.storage.outputs.manifest import Manifest
from beam_tensor.storage.outputs.report import StepCounts

_JOB_CHARACTERS = 800
_COLUMNS_SHOWN = 3

Facts = Iterable[tuple[str, str]]


def show(title: str, facts: Facts) -> None:
    """Print labelled lines. Everything is plain text, since names come from users' files."""
    lines, console = [(f"  {printable(label)}", printable(fact)) for label, fact in facts], Console()
    if not console.is_terminal:  # where a line stays one line
        width = max((len(label) for label, _ in lines), default=0)
        print(printable(title), *(f"{label:<{width}}  {fact}" for label, fact in lines), sep="\n")
        return
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    for line in lines:
        grid.add_row(*map(Text, line))
    console.print(Text(printable(title), style="bold"), soft_wrap=True)
    console.print(grid)


def short_path(path: str) -> str:
    return path.removeprefix(os.getcwd() + os.sep)


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "es" if noun.endswith("ch") else "s")


def shape_of(field: pa.Field) -> str:
    """Describe one row of a column, with ? for a size that varies.

    >>> shape_of(pa.field("frames", pa.list_(pa.list_(pa.float32(), 80))))
    'float32 [?, 80]'
    """
    type, sizes = field.type, []
    while is_sequence(type):
        sizes.append(str(type.list_size) if pa.types.is_fixed_size_list(type) else "?")
        type = type.value_type
    name = f"float{type.bit_width}" if pa.types.is_floating(type) else str(type)
    return ("bfloat16" if is_bfloat16(field) else name) + (f" [{', '.join(sizes)}]" if sizes else "")


def column_facts(schema: pa.Schema) -> Facts:
    return [("" if index else "columns", f"{field.name}: {shape_of(field)}") for index, field in enumerate(schema)]


def show_manifest(title: str, manifest: Manifest, with_origin: bool = False) -> None:
    report = manifest.report
    rows = {
        "dropped": report.rows_dropped,
        "truncated": report.rows_truncated,
        "null": report.null_rows,
        "added": report.rows_added,
        "merged": report.rows_merged,
        "filler": report.rows_filler,
        "in other splits": report.rows_in_other_splits,
    }
    facts = [("rows", _flow(report.rows_in, report.rows_out, rows))]
    for index, (name, counts) in enumerate(report.columns.items()):
        items = {
            "dropped": counts.items_dropped,
            "truncated": counts.items_truncated,
            "null": counts.items_null,
            "repeated": counts.items_repeated,
            "in other splits": counts.items_in_other_splits,
        }
        facts.append(("" if index else "items", f"{name}: {_flow(counts.items_in, counts.items_out, items)}"))
    facts += _labelled("dropped", [line for step in report.steps if step.rows_dropped for line in _dropped(step)])
    for step in report.steps:
        if step.rows_reasoning_left_out:
            facts.append(
                ("left out", f"{step.name}: earlier reasoning in {plural(step.rows_reasoning_left_out, 'row')}")
            )
    facts += _labelled("unknown values", [_unknown(step) for step in report.steps if any(step.unknown_share.values())])
    shares = [step.unmatched_share for step in report.steps if step.unmatched_share is not None]
    facts += _labelled("no match", [f"{share:.1%} of rows" for share in shares])
    facts += _labelled("details", [line for step in report.steps for line in _details(step)])
    sources = [(name, counts) for step in report.steps for name, counts in step.sources.items()]
    for index, (name, source) in enumerate(sources):
        facts.append(("" if index else "mix", f"{name}: {source.share:.1%}, in {source.passes:,.3g} passes"))
    if report.items_padded:
        facts.append(("padding", f"{report.padding_share:.1%} of cells"))
    if report.rows_merged > sum(step.rows_merged for step in report.steps if step.name == "Group"):
        facts.append(("fill rate", f"{report.fill_rate:.1%}"))
    if manifest.batches is not None:
        facts.append(("batches", f"{manifest.batches:,}"))
    facts += column_facts(manifest.decode_schema())
    size = format_bytes(sum(file.bytes for shard in manifest.shards for file in shard.files))
    facts.append(("shards", f"{len(manifest.shards):,} {manifest.format}, {size}"))
    facts += [("seed", f"{record['seed']} ({record['step']})") for record in manifest.seeds]
    show(title, [*facts, ("digest", manifest.digest), *(_origin_facts(manifest) if with_origin else [])])


def _labelled(label: str, lines: Iterable[str]) -> list[tuple[str, str]]:
    return [("" if index else label, line) for index, line in enumerate(lines)]


def _dropped(step: StepCounts) -> Iterator[str]:
    """Yield a line for the step, and one for each of its rules that dropped rows, the largest first."""

    def by_source(rule: str) -> str:
        counts = [f"{name} {rules[rule]:,}" for name, rules in step.dropped_by_source.items() if rule in rules]
        return f" ({', '.join(counts)})" if counts else ""

    yield f"{step.name}: {step.rows_dropped:,} of {plural(step.rows_in, 'row')}{by_source(step.name)}"
    for rule, rows in (+Counter(step.details.get(RULES, {}))).most_common():
        yield f"  {rule}: {rows:,}{by_source(rule)}"


def _unknown(step: StepCounts) -> str:
    columns = sorted(filter(step.unknown_share.get, step.unknown_share), key=lambda name: -step.unknown_share[name])
    listed = ", ".join(f"{name} {step.unknown_share[name]:.1%}" for name in columns[:_COLUMNS_SHOWN])
    return listed + f", and {len(columns) - _COLUMNS_SHOWN:,} more" * (len(columns) > _COLUMNS_SHOWN)


def _details(step: StepCounts) -> Iterator[str]:
    """Yield the details that no other line shows."""
    if not step.unknown_share and step.unmatched_share is None:
        for topic, numbers in step.details.items():
            if topic != RULES:
                yield f"{step.name}, {topic}: {', '.join(f'{what} {number:,}' for what, number in numbers.items())}"


def _origin_facts(manifest: Manifest) -> Facts:
    if manifest.created:
        yield "created", manifest.created
    if inputs := manifest.inputs:
        listed = f", listed in {inputs.list}" if inputs.list else ""
        yield "inputs", f"{plural(inputs.count, 'file')}, {format_bytes(inputs.bytes)}{listed}"
    if manifest.versions:
        yield "versions", ", ".join(f"{name} {version}" for name, version in manifest.versions.items())
    for index, (key, value) in enumerate((manifest.job or {}).items()):
        text = json.dumps(value, ensure_ascii=False)
        yield "" if index else "job", f"{key}: {text[:_JOB_CHARACTERS]}{'...' * (len(text) > _JOB_CHARACTERS)}"


def _flow(before: int, after: int, changes: dict[str, int]) -> str:
    return ", ".join([f"{before:,} in", f"{after:,} out", *(f"{n:,} {what}" for what, n in changes.items() if n)])
