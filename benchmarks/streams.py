"""What single rows cost in a stream, beside the same work in plain `beam.Map`s.

    python -m benchmarks.streams [--scale X] [--repeats N] [--scratch FOLDER]

Each row has its own event time, a user and up to 39 item names. The names get ids from a saved vocabulary, and are
padded to 32. The in-process runner takes all rows as one bundle, so they are put in windows of 1,000, which limits a
table as a bundle of 1,000 would. Times are the processor's, for running the pipeline. For the steps alone, the time of
a pipeline that only makes and checks the rows is taken off. Each job is warmed up first, as a stream's workers are.
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from apache_beam.transforms.window import FixedWindows, TimestampedValue

import beam_tensor as bt
from benchmarks.measure import ROOT

ROWS, BUNDLE, ITEMS, LENGTH, UNKNOWN = 300_000, 1000, 10_000, 32, 2


def made_up(rows: int) -> Iterator[TimestampedValue]:
    random = np.random.default_rng(0)
    histories = [[f"i{item}" for item in random.integers(ITEMS, size=random.integers(1, 40))] for _ in range(1009)]
    for row in range(rows):
        yield TimestampedValue({"user": row, "items": histories[row % len(histories)]}, row)


def save_vocabulary(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"items": [f"i{item}" for item in range(ITEMS * 9 // 10)]}), folder / "items.parquet")
    steps = [{"vocabulary": {"columns": "items"}}]
    bt.run({"input": str(folder / "items.parquet"), "steps": steps, "output": str(folder / "out")}, ["--overwrite"])
    return folder / "out" / "_fitted" / "items.parquet"


def ours(rows: beam.PCollection, vocabulary: Path) -> beam.PCollection:
    return (
        rows
        | bt.FromRows({"user": "int64", "items": "list<string>"})
        | bt.Vocabulary("items", load=vocabulary)
        | bt.Pad("items", LENGTH, overflow="truncate")
        | bt.ToRows()
    )


def plain_maps(rows: beam.PCollection, vocabulary: Path) -> beam.PCollection:
    saved = pq.read_table(vocabulary).to_pydict()
    ids = dict(zip(saved["value"], saved["id"], strict=True))

    def encode(row: dict[str, Any]) -> dict[str, Any]:
        return {**row, "items": [ids.get(item, UNKNOWN) for item in row["items"]]}

    def pad(row: dict[str, Any]) -> dict[str, Any]:
        kept = row["items"][:LENGTH]
        return {**row, "items": kept + [0] * (LENGTH - len(kept)), "items_length": len(kept)}

    return rows | beam.Map(encode) | beam.Map(pad)


def no_work(rows: beam.PCollection, vocabulary: Path) -> beam.PCollection:
    return rows


class Checksum(beam.DoFn):
    def __init__(self, path: Path) -> None:
        self._path = path

    def start_bundle(self) -> None:
        self._total = 0

    def process(self, row, time=beam.DoFn.TimestampParam):
        self._total += hash((time.micros, row["user"], row.get("items_length", 0), *row["items"]))

    def finish_bundle(self) -> None:
        self._path.write_text(str(self._total))


JOBS = {job.__name__: job for job in (no_work, plain_maps, ours)}


def measure(job: str, rows: int, vocabulary: Path, checksum: Path) -> dict[str, Any]:
    for count in (BUNDLE, rows):
        p = bt.make_pipeline(["--direct_num_workers=1"])
        source = p | beam.Create([count]) | beam.FlatMap(made_up).with_output_types(dict)
        _ = JOBS[job](source | beam.WindowInto(FixedWindows(BUNDLE)), vocabulary) | beam.ParDo(Checksum(checksum))
        start = time.process_time()
        p.run().wait_until_finish()
    return {"seconds": time.process_time() - start, "checksum": checksum.read_text(), "bytes": peak_bytes()}


def peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def table(scratch: Path, scale: float, repeats: int) -> Iterator[str]:
    runs: dict[str, list[dict[str, Any]]] = {job: [] for job in JOBS}
    vocabulary = save_vocabulary(scratch / "streams")
    for _ in range(repeats):
        for job, results in runs.items():
            arguments = [f"--scratch={scratch}", f"--scale={scale}", f"--job={job}", f"--vocabulary={vocabulary}"]
            printed = subprocess.check_output([sys.executable, "-m", "benchmarks.streams", *arguments], cwd=ROOT)
            results.append(json.loads(printed))
    if len({run["checksum"] for run in runs["ours"] + runs["plain_maps"]}) > 1:
        raise AssertionError("The rows or their event times differ.")
    seconds = {job: statistics.median(run["seconds"] for run in results) for job, results in runs.items()}
    work = {job: seconds[job] - seconds["no_work"] for job in ("plain_maps", "ours")}
    yield "| Steps | Whole pipeline | Ratio | The steps alone, for each row | Ratio | Peak memory |"
    yield "| --- | --- | --- | --- | --- | --- |"
    for job, name in {"plain_maps": "plain `beam.Map`s", "ours": "`FromRows`, `Vocabulary`, `Pad`, `ToRows`"}.items():
        whole = f"{seconds[job]:.1f} s | {seconds[job] / seconds['plain_maps']:.2f}"
        alone = f"{work[job] / int(ROWS * scale) * 1e6:.1f} µs | {work[job] / work['plain_maps']:.2f}"
        yield f"| {name} | {whole} | {alone} | {max(run['bytes'] for run in runs[job]) / 1e6:.0f} MB |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scratch", type=Path, default=Path(tempfile.gettempdir(), "bench"))
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--job", choices=JOBS, help="run only this job, in this process")
    parser.add_argument("--vocabulary", type=Path, help="the saved vocabulary, for --job")
    given = parser.parse_args()
    if given.job:
        checksum = given.scratch / "streams" / "checksum"
        print(json.dumps(measure(given.job, int(ROWS * given.scale), given.vocabulary, checksum)))
    else:
        print(*table(given.scratch, given.scale, given.repeats), sep="\n")


if __name__ == "__main__":
    main()
