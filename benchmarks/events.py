"""An event log to padded histories: beside Polars and DuckDB, at ten times the size, and under one hot key."""

import json
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.compare import OURS
from benchmarks.measure import PYTHON, Cost, measure, summarise
from benchmarks.workloads import SEED, Workload, job_command

ROWS, HOT_ROWS = 20_000_000, 100_000_000
LENGTH, MIN_COUNT = 50, 5
PEERS = {"Polars": "events_polars", "DuckDB": "events_duckdb"}

GROUP = {"by": "user", "order_by": "time", "columns": ["item"], "max_length": LENGTH}
HISTORIES = [
    {"vocabulary": {"columns": "item", "min_count": MIN_COUNT, "unknown": "drop"}},
    {"group": GROUP},
    {"shuffle": {"seed": SEED}},
    {"pad": {"columns": "item", "length": LENGTH, "side": "left"}},
]


def events(scratch: Path, repeats: int) -> Iterator[dict[str, Any]]:
    small, large = (Workload("events", rows, ("item",), LENGTH).input_in(scratch) for rows in (ROWS, 10 * ROWS))
    hot, out = _one_user(scratch), scratch / "out"
    ours = partial(run_job, scratch, out)
    cases = {
        ("20M events", OURS): partial(ours, small, HISTORIES),
        **{("20M events", tool): partial(run_peer, script, small, out) for tool, script in PEERS.items()},
        ("200M events", OURS): partial(ours, large, HISTORIES),
        ("100M events of one user", OURS): partial(ours, hot, [{"group": GROUP}]),
        ("100M events of one user, with `gap`", OURS): partial(ours, hot, [{"group": GROUP | {"gap": "30m"}}]),
    }
    costs, histories = {case: [] for case in cases}, {}
    ours(small, HISTORIES)  # compiles the kernels
    for repeat in range(repeats):
        for (case, tool), run in cases.items():
            if repeat and case != "20M events":
                continue
            costs[case, tool].append(run())
            if repeat:
                continue
            if case == "20M events":
                histories[tool] = read_histories(out)
                _check(np.array_equal(histories[tool], histories[OURS]), f"{tool} and {OURS} disagree")
            elif case == "200M events":
                subprocess.run([PYTHON.with_name("beam-tensor"), "verify", out], stdout=subprocess.DEVNULL, check=True)
                report = json.loads((out / "_manifest.json").read_text())["report"]
                _check(report["rows_in"] == 10 * ROWS, "not all events were read")
            else:
                last = list(range(HOT_ROWS - LENGTH, HOT_ROWS))
                _check(_read(out).to_pylist() == [{"user": 0, "item": last}], "these are not the last events")
    for case, tool in cases:
        yield {"case": case, "tool": tool, **summarise(costs[case, tool])}


def run_job(scratch: Path, out: Path, input: Path, steps: list[dict[str, Any]]) -> Cost:
    source = {"path": str(input), "columns": ["user", "item", "time"]}
    return measure(job_command(scratch, source, steps, out, "parquet"), input, out)


def run_peer(script: str, input: Path, out: Path) -> Cost:
    return measure([PYTHON, "-m", f"benchmarks.peers.{script}", input, out, LENGTH, MIN_COUNT], input, out)


def _one_user(scratch: Path) -> Path:
    """Write events a millisecond apart, in no order. `item` counts them in the order of time."""
    folder, files = scratch / f"one-user-{HOT_ROWS}", 100
    if not folder.exists():
        unfinished = Path(tempfile.mkdtemp(dir=scratch))
        for file in range(files):
            items = np.random.default_rng(file).permutation(np.arange(file, HOT_ROWS, files))
            table = pa.table({"user": np.zeros_like(items), "item": items, "time": pa.array(items, pa.timestamp("ms"))})
            pq.write_table(table, unfinished / f"{file:03d}.parquet")
        unfinished.rename(folder)
    return folder


def _read(out: Path) -> pa.Table:
    return pa.concat_tables(map(pq.read_table, sorted(out.glob("*.parquet"))))


def read_histories(out: Path) -> np.ndarray:
    """Return each user with their length and items, in the order of users."""
    table = _read(out).sort_by("user")
    items = table["item"].combine_chunks().flatten().to_numpy().reshape(table.num_rows, LENGTH)
    return np.column_stack([table["user"], table["item_length"], items])


def _check(holds: bool, fault: str) -> None:
    if not holds:
        raise AssertionError(f"Events to histories: {fault}")
