"""A wide table and a join, in turn with Polars; a join with a hot key; and the time to build a wide job.

    python -m benchmarks.tables [--scale FACTOR] [--repeats N] [--scratch FOLDER] [--only PART ...]

Each output is checked: against Polars', or for the hot key against the arithmetic that made its input.
"""

import argparse
import shutil
import statistics
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import beam_tensor as bt
from benchmarks.measure import PYTHON, ROOT, Cost, measure, ratio
from benchmarks.workloads import Workload, job_command

COUNTS, TEXTS = [f"I{n}" for n in range(1, 14)], [f"C{n}" for n in range(1, 27)]
WIDE_STEPS: list[dict[str, Any]] = [
    {"compute": {"columns": {name: f"ln(1 + {name})::FLOAT" for name in COUNTS}}},
    {"vocabulary": {"columns": TEXTS, "shared": False, "min_count": 5}},
    {"normalize": {"column": COUNTS}},
]
_FILE_ROWS = 1_000_000


def input_of(scratch: Path, kind: str, rows: float) -> Path:
    return Workload(kind, int(rows), (), 0).input_in(scratch)


def column_of(folder: Path, name: str) -> pa.ChunkedArray:
    return pq.read_table(sorted(folder.glob("part-*.parquet")), columns=[name]).column(name)


def check_same(ours: Path, theirs: Path) -> None:
    for name in pq.read_schema(next(theirs.glob("*.parquet"))).names:
        mine, expected = column_of(ours, name), column_of(theirs, name)
        agree = np.allclose(mine, expected, atol=1e-4) if name in COUNTS else mine.equals(expected.cast(mine.type))
        if not agree:
            raise AssertionError(f"Column {name} differs from Polars'.")


def in_turn(scratch: Path, repeats: int, job: str, inputs: Sequence[Path], input: Any, steps: Any) -> str:
    ours, theirs = scratch / "out", scratch / "out-polars"
    command = job_command(scratch, input, steps, ours, "parquet")
    peer = [PYTHON, ROOT / "benchmarks/peers/tables_polars.py", job, theirs, *inputs]
    runs = [(measure(command, inputs[0], ours), measure(peer, inputs[0], theirs)) for _ in range(repeats)]
    check_same(ours, theirs)
    shutil.rmtree(theirs)
    mine, polars = zip(*runs, strict=True)
    return f"{shown(mine)} | {shown(polars)} | {ratio([c.seconds for c in mine], [c.seconds for c in polars])}"


def shown(costs: Sequence[Cost]) -> str:
    return f"{statistics.median(cost.seconds for cost in costs):.1f} | {max(cost.gigabytes for cost in costs):.2f}"


def wide(scratch: Path, scale: float, repeats: int) -> Iterator[str]:
    table = input_of(scratch, "table", rows := int(4e6 * scale))
    yield f"| {rows:,} rows, 39 fitted columns | {in_turn(scratch, repeats, 'wide', [table], str(table), WIDE_STEPS)} |"


def join(scratch: Path, scale: float, repeats: int) -> Iterator[str]:
    events, items = input_of(scratch, "events", rows := int(2e7 * scale)), input_of(scratch, "items", 1e6)
    input = {"path": str(events), "columns": ["user", "item", "time"]}
    steps = [{"join": {"other": {"path": str(items), "columns": ["item", "price", "brand"]}, "on": "item"}}]
    yield f"| {rows:,} events joined to 1M items | {in_turn(scratch, repeats, 'join', [events, items], input, steps)} |"


def hot_key(scratch: Path, scale: float, repeats: int) -> Iterator[str]:
    """Half of each side has the key 0. Row i is just after row i of the other side in time, and both are scrambled."""
    for rows in (int(5e6 * scale), int(2e7 * scale)):
        folder, out = scratch / "hot", scratch / "out"
        for side, stride in (("events", 15_485_863), ("versions", 32_452_843)):  # primes, so each row comes once
            (folder / side).mkdir(parents=True, exist_ok=True)
            for start in range(0, rows, _FILE_ROWS):
                ids = np.arange(start, min(rows, start + _FILE_ROWS)) * stride % rows
                table = pa.table({"key": ids * (ids % 2), "time": 2 * ids + (side == "events"), side: ids})
                pq.write_table(table, folder / side / f"{start:010d}.parquet")
        arguments = {"other": str(folder / "versions"), "on": "key", "asof": "time", "broadcast": False}
        command = job_command(scratch, str(folder / "events"), [{"join": arguments}], out, "parquet")
        cost = measure(command, folder / "events", out)
        expected = np.arange(rows) * 15_485_863 % rows
        if not all(np.array_equal(column_of(out, side), expected) for side in ("events", "versions")):
            raise AssertionError("The join with a hot key gave wrong rows.")
        shutil.rmtree(folder)
        yield f"| two sides of {rows:,} rows, one hot key, `asof` | {shown([cost])} | | | |"


def build(scratch: Path, scale: float, repeats: int) -> Iterator[str]:
    table, fitted = input_of(scratch, "table", 1000), scratch / "out"
    measure(job_command(scratch, str(table), WIDE_STEPS, fitted, "parquet"), table, fitted)

    def seconds(*steps: Any) -> float:
        pipeline, chain, started = bt.make_pipeline(), bt.ReadSequences(table), time.process_time()
        for step in steps:
            chain |= step
        _ = pipeline | (chain | bt.WriteTensors(scratch / "never"))
        return time.process_time() - started

    seconds(bt.Vocabulary("C1"))  # imports, and loads the kernels
    yield f"| building a job with 1 fitted column | {seconds(bt.Vocabulary('C1')):.2f} | | | | |"
    for name, load in {"fitted": None, "loaded": fitted / "_fitted"}.items():
        steps = bt.Vocabulary(TEXTS, shared=False, load=load), bt.Normalize(COUNTS, load=load)
        yield f"| building a job with 39 {name} columns | {seconds(*steps):.2f} | | | | |"


PARTS = {part.__name__: part for part in (build, wide, join, hot_key)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--scratch", type=Path, default=Path(".cache/bench"))
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    arguments = parser.parse_args()
    scratch = arguments.scratch.resolve()
    scratch.mkdir(parents=True, exist_ok=True)
    print("| Work | Seconds | Peak GB | Polars' seconds | Polars' GB | Time over Polars' |\n| --- |" + " --: |" * 5)
    for part in arguments.only:
        for line in PARTS[part](scratch, arguments.scale, arguments.repeats):
            print(line, flush=True)


if __name__ == "__main__":
    main()
