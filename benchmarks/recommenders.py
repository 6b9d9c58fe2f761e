"""An event log to its core, beside Polars, and the memory that this takes at ten times the events.

    python -m benchmarks.recommenders [--scale FACTOR] [--repeats N] [--scratch FOLDER]

The larger log is ten copies of the smaller, with ten times the counts, so its core must be ten times as large. It has
no more distinct values, each of which takes memory.
"""

import argparse
import os
import statistics
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.events import LENGTH, ROWS
from benchmarks.measure import PYTHON, Cost, measure, ratio
from benchmarks.workloads import Workload, job_command

LEAST, COPIES = 5, 10


def table(scratch: Path, rows: int, repeats: int) -> Iterator[str]:
    log = Workload("events", rows, ("item",), LENGTH).input_in(scratch)
    yield "| Work | Seconds | Over Polars' | Peak GB | Polars' GB |\n| --- | --- | --- | --- | --- |"
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        work = Path(folder)
        ours, theirs = work / "ours", work / "theirs"
        peer = partial(measure, [PYTHON, "-m", "benchmarks.peers.k_core_polars", log, theirs, LEAST], log, theirs)
        _core(work, log, LEAST, ours)  # compiles the kernels
        costs = _in_turn(repeats, partial(_core, work, log, LEAST, ours), peer)
        core = pq.read_table(ours)
        _check(core.equals(pq.read_table(theirs).cast(core.schema)), "Polars gives another core")
        yield _line(f"the {LEAST}-core of {rows:,} events", *costs)

        cost = _core(work, _copies(log, work / "copies"), COPIES * LEAST, ours)
        kept = sum(pq.read_metadata(file).num_rows for file in ours.glob("*.parquet"))
        _check(kept == COPIES * core.num_rows, "the core of the copies has another size")
        yield _line(f"the core of {COPIES * rows:,} events", [cost])


def _core(work: Path, log: Path, least: int, out: Path) -> Cost:
    source, step = {"path": str(log), "columns": ["user", "item"]}, {"min_counts": {"user": least, "item": least}}
    return measure(job_command(work, source, [{"k_core": step}], out, "parquet"), log, out)


def _copies(log: Path, folder: Path) -> Path:
    folder.mkdir()
    for copy in range(COPIES):
        for file in log.iterdir():
            os.link(file, folder / f"{copy}-{file.name}")
    return folder


def _in_turn(repeats: int, *runs: Callable[[], Cost]) -> list[Sequence[Cost]]:
    return list(zip(*([run() for run in runs] for _ in range(repeats)), strict=True))


def _line(work: str, ours: Sequence[Cost], theirs: Sequence[Cost] = ()) -> str:
    times, peer_times = ([cost.seconds for cost in costs] for costs in (ours, theirs))
    peaks = [f"{max(cost.gigabytes for cost in costs):.2f}" if costs else "" for costs in (ours, theirs)]
    cells = [work, f"{statistics.median(times):.1f}", ratio(times, peer_times) if theirs else "", *peaks]
    return f"| {' | '.join(cells)} |"


def _check(holds: bool, fault: str) -> None:
    if not holds:
        raise AssertionError(f"Recommenders: {fault}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--scratch", type=Path, default=Path(tempfile.gettempdir()) / "bench")
    arguments = parser.parse_args()
    arguments.scratch.mkdir(parents=True, exist_ok=True)
    for line in table(arguments.scratch.resolve(), round(ROWS * arguments.scale), arguments.repeats):
        print(line, flush=True)
