"""Parquet to TFRecord, beside Beam's `WriteToTFRecord` with an `Example` built for each row.

    python -m benchmarks.tfrecord [--scale FACTOR] [--repeats N] [--scratch FOLDER]

Beam gets its fastest means: protobuf's C encoder, `google-crc32c`, and no import of TensorFlow. Both must write the
same records.
"""

import argparse
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.measure import PYTHON, Cost, measure, ratio

_ROWS = 2_000_000


def write_with_beam(input: Path, out: Path) -> None:
    import apache_beam as beam

    with beam.Pipeline("FnApiRunner") as pipeline:
        rows = pipeline | beam.io.ReadFromParquet(f"{input}/*.parquet")
        _ = rows | beam.Map(_Serialise().row) | beam.io.WriteToTFRecord(f"{out}/part", file_name_suffix=".tfrecord")


class _Serialise:
    _example: Any = None

    def row(self, row: dict[str, Any]) -> bytes:
        if self._example is None:
            from tests.example_proto import example_class

            self._example = example_class(packed=True)
        example = self._example()
        for name, value in row.items():
            example.features.feature.add(key=name).value.int64_list.value.extend(
                value if type(value) is list else [value]
            )
        return bytes(example.SerializeToString())


def digest_of_records(folder: Path) -> tuple[int, int]:
    """Return the number of records and the sum of their stored checksums, which do not depend on their order."""
    import numpy as np

    from beam_tensor.storage.examples import whole_records

    records = total = 0
    for path in folder.glob("*.tfrecord"):
        data = np.asarray(np.memmap(path, np.uint8, "r"))
        edges, _ = whole_records(data)
        if edges[-1] != len(data):
            raise AssertionError(f"{path} is damaged.")
        records += len(edges) - 1
        total += int(data[edges[1:, None] - np.arange(4, 0, -1)].view("<u4").sum(dtype=np.uint64))
    return records, total


def table(scratch: Path, rows: int, repeats: int) -> Iterator[str]:
    from benchmarks.workloads import job_command, tokens

    out, costs = scratch / "out-tfrecord", dict[str, list[Cost]]()
    small, input = (tokens(count).input_in(scratch) for count in (1000, rows))
    measure(job_command(scratch, str(small), [], out, "tfrecord"), small, out)  # compiles the kernels
    commands = {
        "beam_tensor": job_command(scratch, str(input), [], out, "tfrecord"),
        "`WriteToTFRecord`": [PYTHON, "-m", "benchmarks.tfrecord", "--peer", input, out],
    }
    digests = set()
    for _ in range(repeats):
        for name, command in commands.items():
            costs.setdefault(name, []).append(measure(command, input, out))
            digests.add(digest_of_records(out))
    if len(digests) > 1:
        raise AssertionError(f"The records differ: {digests}")
    yield f"| Parquet to TFRecord, {rows:,} rows of tokens | Seconds | Of Beam's time | Peak GB |"
    yield "| --- | --: | --: | --: |"
    peer = [cost.seconds for cost in costs["`WriteToTFRecord`"]]
    for name, runs in costs.items():
        seconds, peak = [cost.seconds for cost in runs], max(cost.gigabytes for cost in runs)
        yield f"| {name} | {statistics.median(seconds):.1f} | {ratio(seconds, peer)} | {peak:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--scratch", type=Path, default=Path(".cache/bench"))
    parser.add_argument("--peer", type=Path, nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.peer:
        write_with_beam(*arguments.peer)
        return
    scratch = arguments.scratch.resolve()
    scratch.mkdir(parents=True, exist_ok=True)
    print(*table(scratch, int(_ROWS * arguments.scale), arguments.repeats), sep="\n")


if __name__ == "__main__":
    main()
