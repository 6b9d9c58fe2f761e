"""Run the benchmarks, keep their figures in results.json, and write them into the manual."""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

from benchmarks.compare import CONTESTS, compare
from benchmarks.events import events
from benchmarks.memory import memory
from benchmarks.publish import RESULTS, SCRIPTS, publish
from benchmarks.scale import scale
from benchmarks.start import start
from benchmarks.text import text
from benchmarks.vocabulary import vocabulary
from benchmarks.workloads import tokens

PARTS = [*(workload.name for workload, _ in CONTESTS), "events", "text", "scale", "vocabulary", "memory", *SCRIPTS]


def machine() -> str:
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[:1] or [platform.machine()]
    names = ("beam-tensor", "apache-beam", "pyarrow", "numba", "numpy", "polars", "duckdb", "datasets")
    libraries = ", ".join(f"{name} {version(name)}" for name in names)
    return f"{len(os.sched_getaffinity(0))} {processor[0]} cores, Python {platform.python_version()}, {libraries}"


def printed_by(script: str, *arguments: object) -> Iterator[str]:
    """Run a benchmark that prints its own tables, in a fresh process."""
    command = [sys.executable, "-m", f"benchmarks.{script}", *map(str, arguments)]
    # Those that tokenise download their tokenizer first.
    offline = {} if script in ("serving", "iterating") else {"HF_HUB_OFFLINE": "1"}
    yield from subprocess.check_output(command, text=True, env=os.environ | offline).splitlines()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="*", choices=PARTS, default=PARTS, help="the other parts keep their figures")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--scratch", type=Path, default=Path(".cache/bench"), help="needs about 70 GB")
    arguments = parser.parse_args()
    scratch = arguments.scratch.resolve()
    scratch.mkdir(parents=True, exist_ok=True)

    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    runs = {workload.name: compare(workload, tools, scratch, arguments.repeats) for workload, tools in CONTESTS}
    runs["events"] = events(scratch, arguments.repeats)
    runs["text"] = text(scratch, arguments.repeats)
    runs["scale"] = scale(scratch, arguments.repeats)
    runs["vocabulary"] = vocabulary(scratch, arguments.repeats)
    runs["memory"] = memory(scratch)
    runs["resume"] = printed_by("resume", "--scratch", scratch, "--repeats", arguments.repeats)
    runs["commit"] = printed_by("commit", "--scratch", scratch, "--pairs", arguments.repeats)
    runs["planning"] = printed_by("planning", "--scratch", scratch)
    runs["start"] = start(scratch)
    runs["kernels"] = printed_by("kernels")
    runs["loader"] = printed_by("loader", tokens(250_000).input_in(scratch), "--scratch", scratch)
    common = ("--scratch", scratch, "--repeats", arguments.repeats)
    for script in ("cores", "serving", "iterating", "streams", "tfrecord", "tables", "recommenders"):
        runs[script] = printed_by(script, *common)
    runs["curation"] = printed_by("curation", "near_dedup", "gopher", *common)
    runs["curation-growth"] = printed_by("curation", "growth", *common)
    for part in arguments.only:
        results[part] = []
        results.setdefault("machines", {})[part] = f"`--repeats {arguments.repeats}`, {machine()}"
        for result in runs[part]:
            print(result, flush=True)
            results[part].append(result)
        RESULTS.write_text(json.dumps(results, indent=1) + "\n")
    publish(results)


if __name__ == "__main__":
    main()
