"""One request through `bt.load_transform`, against the same request through Beam.

    python -m benchmarks.serving [--scale X] [--repeats N] [--scratch FOLDER]

Beam runs the same steps in this process, with the stored fitted values, after a run that warms it up. Both must give
the same arrays. `--scale` is a factor on the number of requests. It downloads one tokenizer.
"""

import argparse
import resource
import shutil
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import beam_tensor as bt
from benchmarks.text import CASES, _tokenizer
from pipelines import make_data

REQUESTS = 2000


class Case(NamedTuple):
    name: str
    rows: pa.Table
    steps: list[dict[str, Any]]
    request: pa.Table


def cases(scratch: Path) -> Iterator[Case]:
    random = np.random.default_rng(0)
    events = pa.table({name: random.integers(0, high, 100_000) for name, high in [("user", 2000), ("item", 20_000)]})
    events = events.append_column("time", pa.array(random.permutation(len(events))))
    steps: list[dict[str, Any]] = [
        {"vocabulary": {"columns": "item"}},
        {"group": {"by": "user", "order_by": "time", "columns": ["item"]}},
        {"pad": {"columns": "item", "length": 50, "side": "left", "overflow": "truncate", "keep": "end"}},
    ]
    history = events.filter(events["user"].to_numpy() == 0)
    yield Case(f"A history of {len(history)} events", events, steps, history)
    yield Case("The same after a `filter`", events, [{"filter": {"where": "item % 10 > 0"}}, *steps], history)

    chats = pa.table(make_data.chats(random, 200)).select(["messages"])
    steps = [
        {"tokenize_chat": {"column": "messages", "tokenizer": str(_tokenizer(CASES[1].model, scratch))}},
        {"pad": {"columns": ["input_ids", "labels"], "length": 2048, "overflow": "truncate"}},
    ]
    yield Case(f"A chat of {len(chats['messages'][0])} turns", chats, steps, chats[:1])

    numbers = {f"number{index}": random.lognormal(size=10_000) for index in range(13)}
    words = {f"word{index}": random.integers(0, 1000, 10_000).astype(str) for index in range(26)}
    steps = [{"normalize": {"column": list(numbers)}}, {"vocabulary": {"columns": list(words), "shared": False}}]
    yield Case("A row of 39 fitted columns", pa.table(numbers | words), steps, pa.table(numbers | words)[:1])


def seconds(function: Callable[[], object]) -> float:
    started = time.perf_counter()
    function()
    return time.perf_counter() - started


def measure(case: Case, folder: Path, requests: int, repeats: int) -> str:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    pq.write_table(case.rows, folder / "rows.parquet")
    pq.write_table(case.request, folder / "request.parquet")
    job = {"input": folder / "rows.parquet", "steps": case.steps, "output": folder / "out"}
    bt.run(job)

    def through_beam() -> Any:
        paths = {"input": folder / "request.parquet", "output": folder / "answer", "fitted": folder / "out"}
        bt.run(job | paths, ["--overwrite"])
        return bt.open_dataset(folder / "answer")[0]

    transform, request = bt.load_transform(folder / "out"), case.request.to_pylist()
    np.testing.assert_equal(transform(request), dict(through_beam()))
    beam, ours = [], []
    for _ in range(repeats):
        beam += [seconds(through_beam) for _ in range(3)]
        ours += [seconds(lambda: transform(request)) for _ in range(requests)]
    median, slow, theirs = statistics.median(ours), np.percentile(ours, 99), statistics.median(beam)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    figures = f"{median * 1e3:.2f} | {slow * 1e3:.2f} | {theirs * 1e3:,.0f} | {median / theirs:.4f} | {peak:.2f}"
    return f"| {case.name} | {figures} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--scratch", type=Path, default=Path(".cache/bench"))
    arguments = parser.parse_args()
    scratch = arguments.scratch.resolve()
    print("| Request | Median, ms | 99th percentile, ms | Through Beam, ms | Ratio | Peak GB, with Beam |")
    print("| --- | --: | --: | --: | --: | --: |")
    for case in cases(scratch):
        print(measure(case, scratch / "serving", max(1, int(REQUESTS * arguments.scale)), arguments.repeats))


if __name__ == "__main__":
    main()
