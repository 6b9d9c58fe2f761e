"""What the launcher does to plan a read of 100,000 files or of one large one, and what reading CSV costs.

    python -m benchmarks.planning [--files N] [--rows N] [--scratch FOLDER]

The files are local and in the page cache. In an object store each read is a request, and 32 files are planned at once.
"""

import argparse
import io
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from beam_tensor.chunks.chunk import UNNUMBERED
from beam_tensor.chunks.cutting import Cut
from beam_tensor.storage.inputs.counting import count_range, ranges_to_count, with_counts
from beam_tensor.storage.inputs.options import ReadOptions, read_options
from beam_tensor.storage.inputs.plan import plan_read
from beam_tensor.storage.inputs.read import read_task
from beam_tensor.storage.inputs.tasks import read_tasks
from beam_tensor.storage.store import LocalStore

CHUNK_BYTES = 16 << 20
TYPES = {"user": "int64", "item": "string", "time": "timestamp[s]", "kind": "string"}
OPTIONS = {"": read_options(), ", with `types`": read_options(list(TYPES), types=TYPES)}


def write_arrow(table: pa.Table, path: Path) -> None:
    with pa.ipc.new_file(path, table.schema) as writer:
        writer.write_table(table, 1 << 16)


def write_json_lines(table: pa.Table, path: Path) -> None:
    duckdb.register("source", table).execute("COPY (FROM source) TO $path (FORMAT json)", {"path": str(path)})


WRITERS = {"parquet": pq.write_table, "arrow": write_arrow, "jsonl": write_json_lines, "csv": pyarrow.csv.write_csv}


class CountingStore(LocalStore):
    """Notes the size of each read, which makes it slow."""

    def __init__(self) -> None:
        self.reads: list[int] = []

    def open(self, path: str, mapped: bool = False) -> pa.NativeFile:
        return pa.PythonFile(CountingFile(path, self.reads), "r")


class CountingFile(io.FileIO):
    def __init__(self, path: str, reads: list[int]) -> None:
        super().__init__(path)
        self._reads = reads

    def read(self, size: int = -1) -> bytes:
        self._reads.append(len(data := super().read(size)))
        return data


def events(rows: int) -> pa.Table:
    rng = np.random.default_rng(0)
    return pa.table(
        {
            "user": rng.integers(2**40, size=rows),
            "item": np.char.add("sku-", rng.integers(10**6, size=rows).astype(str)),
            "time": pa.array(1_700_000_000 + rng.integers(30 * 86_400, size=rows), pa.timestamp("s")),
            "kind": pa.array(["view", "cart", "buy"]).take(rng.integers(3, size=rows)),
        }
    )


def seconds_to_plan(path: Path | str, options: ReadOptions) -> float:
    started = time.perf_counter()
    plan_read(LocalStore(), [str(path)], options, CHUNK_BYTES)
    return time.perf_counter() - started


def reads_to_plan(path: Path, options: ReadOptions) -> list[int]:
    plan_read(store := CountingStore(), [str(path)], options, CHUNK_BYTES)
    return store.reads


def planning(scratch: Path, files: int, rows: int) -> Iterator[str]:
    yield (
        f"| Format | One large file, MB | MB read | Seconds | {files:,} small files, seconds | Of Parquet's time "
        "| Reads of each |"
    )
    yield "| --- | ---: | ---: | ---: | ---: | ---: | ---: |"
    seconds = {}
    for format, write in WRITERS.items():
        large, small = scratch / f"large.{format}", scratch / f"small.{format}"
        write(events(rows), large)
        write(events(10), small)
        with tempfile.TemporaryDirectory(dir=scratch) as many:
            content = small.read_bytes()
            for index in range(files):
                Path(many, f"{index:06d}.{format}").write_bytes(content)
            for label, options in list(OPTIONS.items())[: 2 if format in ("jsonl", "csv") else 1]:
                reads = len(reads_to_plan(small, options))  # first, since it loads the kernels
                seconds[format] = seconds_to_plan(many, options)
                yield (
                    f"| {format}{label} | {large.stat().st_size / 1e6:.0f} | "
                    f"{sum(reads_to_plan(large, options)) / 1e6:.2f} | {seconds_to_plan(large, options):.2f} | "
                    f"{seconds[format]:.1f} | {seconds[format] / seconds['parquet']:.1f} | {reads} |"
                )


def read_rows(path: Path, label: str) -> int:
    """Do the launcher's and the workers' part of a read."""
    store, options, cut = LocalStore(), OPTIONS[label], Cut(CHUNK_BYTES)
    plan = plan_read(store, [str(path)], options, CHUNK_BYTES)
    ranges = ranges_to_count(store, plan.files, options, CHUNK_BYTES)
    files = with_counts(plan.files, options, [count_range(store, options, CHUNK_BYTES, range) for range in ranges])
    tasks = read_tasks(files, cut)
    return sum(len(chunk) for task in tasks for chunk in read_task(store, task, plan.schema, options, UNNUMBERED, cut))


def reading(scratch: Path, rows: int) -> Iterator[str]:
    csv, one_thread = scratch / "large.csv", pyarrow.csv.ReadOptions(use_threads=False)
    cases: dict[str, Callable[[], int]] = {
        "Parquet": partial(read_rows, scratch / "large.parquet", ""),
        **{f"CSV{label}": partial(read_rows, csv, label) for label in OPTIONS},
        "CSV, by pyarrow alone": lambda: pyarrow.csv.read_csv(csv, one_thread).num_rows,
    }
    yield f"\n| Reading {rows:,} events | Core-seconds, least of three |\n| --- | ---: |"
    for name, read in cases.items():
        costs = []
        for _ in range(3):
            started = time.process_time()
            if read() != rows:
                raise RuntimeError(f"{name}: not all rows were read")
            costs.append(time.process_time() - started)
        yield f"| {name} | {min(costs):.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--files", type=int, default=100_000)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--scratch", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.scratch) as folder:
        for line in planning(Path(folder).resolve(), arguments.files, arguments.rows):
            print(line, flush=True)
        print(*reading(Path(folder).resolve(), arguments.rows), sep="\n")


if __name__ == "__main__":
    main()
