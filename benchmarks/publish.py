"""The tables and the chart that the manual shows, made from results.json."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from matplotlib import rcParams
from matplotlib.figure import Figure

from benchmarks.compare import CONTESTS, OURS, PEERS, RIVALS
from benchmarks.measure import ROOT, ratio

RESULTS = ROOT / "benchmarks" / "results.json"
PAGE = ROOT / "docs" / "benchmarks.md"
CHART = ROOT / "docs" / "benchmarks.svg"
# These print their own tables.
SCRIPTS = ("start", "resume", "commit", "planning", "kernels", "loader", "serving", "iterating", "streams", "tfrecord")
SCRIPTS += ("cores", "tables", "recommenders", "curation", "curation-growth")
COLOURS = {OURS: "#d95f02", "Polars": "#4c72b0", "DuckDB": "#8da0cb", "datasets": "#b3b3b3"}

# Each tool's result, by the name of a job.
Jobs = dict[str, dict[str, dict[str, Any]]]


def publish(results: dict[str, Any]) -> None:
    jobs: Jobs = {}
    for workload, _ in CONTESTS:
        rows = f"{workload.rows // 10**6}M" if workload.rows >= 10**6 else f"{workload.rows:,}"
        for result in results.get(workload.name, []):
            jobs.setdefault(f"{rows} {workload.kind} to {result['format'].title()}", {})[result["tool"]] = result
    alone = [*results.get("scale", []), *results.get("vocabulary", [])]
    cases = [[case["case"], f"{case['seconds']:.1f}", f"{case['gigabytes']:.2f}"] for case in alone]
    sections = {
        "machine": _machines_list(results["machines"]),
        "ratios": _ratios_table(jobs),
        "costs": _costs_table(jobs),
        "output": _output_sizes(jobs),
        "events": _against(results.get("events", []), "Polars"),
        "text": _against(results.get("text", []), "datasets"),
        "scale": _table(["Job", "Seconds", "Peak GB"], cases),
        "memory": _memory_table(results.get("memory", [])),
        **{script: "\n".join(results.get(script, [])) for script in SCRIPTS},
    }
    page = PAGE.read_text()
    for name, text in sections.items():
        page = re.sub(rf"(<!-- {name} -->\n).*?(<!-- end -->)", rf"\g<1>{text}\n\g<2>", page, count=1, flags=re.DOTALL)
    PAGE.write_text(page)
    _chart(jobs).savefig(CHART, metadata={"Date": None, "Creator": None})


def _machines_list(machines: dict[str, str]) -> str:
    """What all parts have in common is said once."""
    facts = {part: machine.split(", ") for part, machine in machines.items()}
    common = [fact for fact in next(iter(facts.values())) if all(fact in own for own in facts.values())]
    parts = {", ".join(common): ["All parts"]}
    for part, own in facts.items():
        if particular := ", ".join(fact for fact in own if fact not in common):
            parts.setdefault(particular, []).append(f"`{part}`")
    return "\n".join(f"- {', '.join(names)}: {machine}." for machine, names in parts.items())


def _costs_table(jobs: Jobs) -> str:
    tools = [OURS, *PEERS]
    rows = [
        [job, *("{seconds:.1f} ({gigabytes:.2f})".format(**found[tool]) if tool in found else "" for tool in tools)]
        for job, found in jobs.items()
    ]
    return _table(["", *(f"{tool}, 1/10 of the rows" if tool == "stock Beam" else tool for tool in tools)], rows)


def _ratios_table(jobs: Jobs) -> str:
    rows = []
    for job, found in jobs.items():
        fastest = min((tool for tool in RIVALS if tool in found), key=lambda tool: found[tool]["seconds"])
        for rival in dict.fromkeys(["Polars", fastest]):
            rows.append([job, rival, *(ratio(found[OURS][key], found[rival][key]) for key in ("runs", "runs_to_disk"))])
    return _table(["", "Against", "Until the process ends", "Until the output is on disk"], rows)


def _output_sizes(jobs: Jobs) -> str:
    sizes = {
        job.removesuffix(" to Parquet"): found[OURS]["output_gigabytes"] / found["Polars"]["output_gigabytes"]
        for job, found in jobs.items()
        if job.endswith("Parquet")
    }
    return f"Our Parquet's size over Polars' is {', '.join(f'{size:.2f} for {job}' for job, size in sizes.items())}."


def _against(results: Sequence[dict[str, Any]], rival: str) -> str:
    theirs = {result["case"]: result["runs"] for result in results if result["tool"] == rival}
    rows = [
        [
            f"{run['case']}: {run['tool']}",
            f"{run['seconds']:.1f}",
            ratio(run["runs"], theirs[run["case"]]) if run["case"] in theirs and run["tool"] != rival else "",
            f"{run['gigabytes']:.2f}",
        ]
        for run in results
    ]
    return _table(["", "Seconds", f"Of the time of {rival}", "Peak GB"], rows)


def _memory_table(results: Sequence[dict[str, Any]]) -> str:
    rows = [
        [run["case"], *(f"{peak:.2f}" for peak in run["gigabytes"]), *(f"{took:.0f}" for took in run["seconds"])]
        for run in results
    ]
    return _table(["Job", "Peak GB", "at 10 times", "Seconds", "at 10 times"], rows)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    rule = ["---", *["---:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows])


def _chart(jobs: Jobs) -> Figure:
    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": OURS, "font.size": 9})
    figure = Figure(figsize=(9, 6), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for axes, key, title in zip(panels, ("seconds", "gigabytes"), ("Seconds", "Peak memory, GB"), strict=True):
        for offset, (tool, colour) in enumerate(COLOURS.items()):
            values = {row + 0.21 * offset: found[tool][key] for row, found in enumerate(jobs.values()) if tool in found}
            axes.bar_label(
                axes.barh(list(values), list(values.values()), 0.2, color=colour, label=tool), fmt=" %.1f", fontsize=7
            )
        axes.set_title(f"{title} (less is better)", loc="left")
        axes.margins(x=0.1, y=0.01)
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_yticks([row + 0.3 for row in range(len(jobs))], list(jobs))
    panels[0].invert_yaxis()
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=len(COLOURS), frameon=False)
    return figure
