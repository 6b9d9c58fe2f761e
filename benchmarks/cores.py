"""The share of the main job that is serial or holds the GIL, and the speed-up that this predicts on many cores.

The job is cut for that many workers, and their bundles run one after another, each timed alone. A stage is predicted to
take as long as its longest bundle, and the time that a bundle waits for the GIL. All else counts as serial.
"""

import argparse
import json
import math
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.measure import PYTHON, measure
from benchmarks.workloads import job_command, tokens

CORES, THREADS_PER_PROCESS = (1, 2, 16, 64), 4
SAMPLES_PER_SECOND = 250
# The process must be tuned before anything imports NumPy, as this module does.
_TIMED = """
import logging, time; logging.disable(); started = time.perf_counter()
from beam_tensor.cli import process; process.start()
import beam_tensor.cli.main, beam_tensor.cli.run
imports = time.perf_counter() - started
from benchmarks.cores import time_bundles; process.end(time_bundles(imports))
"""


def time_bundles(imports: float) -> int:
    """Run the command in this process, one bundle at a time. The first argument is the file for the timings."""
    from beam_tensor.cli.main import execute
    from beam_tensor.launch.local import runner

    run_bundles, stages, in_bundles = runner.run_bundles, [], 0.0

    def in_turn(descriptor: Any, state: Any, bundles: Any) -> list[Any]:
        nonlocal in_bundles
        results, seconds, begun = [], [], time.perf_counter()
        for bundle in bundles:
            before = time.process_time()
            results += run_bundles(descriptor, state, [bundle])
            seconds.append(time.process_time() - before)
        stages.append(seconds)
        in_bundles += time.perf_counter() - begun
        return results

    runner.run_bundles, started = in_turn, time.perf_counter()
    status = execute(sys.argv[2:])
    launcher = time.perf_counter() - started - in_bundles
    Path(sys.argv[1]).write_text(json.dumps({"imports": imports, "launcher": launcher, "stages": stages}))
    return status


def busy_cores(threads: int, gil_share: float) -> float:
    """Return how many of a process's threads work at a time, by the finite-source model of a queue for one lock."""
    ratio = gil_share / (1 - gil_share)
    idle = 1 / sum(math.perm(threads, waiting) * ratio**waiting for waiting in range(threads + 1))
    return (1 - idle) / gil_share


def predicted_seconds(timings: dict[str, Any], threads: int, gil_share: float) -> float:
    """Leave imports out. `threads` are those of one process."""
    seconds = timings["launcher"]
    for bundles in timings["stages"]:
        sharing = min(threads, len(bundles))
        waiting = statistics.mean(bundles) * (sharing / busy_cores(sharing, gil_share) - 1)
        seconds += max(bundles) + waiting
    return seconds


def gil_seconds(command: list[object], input: Path, scratch: Path) -> float:
    profile, spy = scratch / "gil.txt", Path(sys.executable).with_name("py-spy")
    options = ["--gil", "--nonblocking", "--rate", SAMPLES_PER_SECOND, "--format", "raw", "--output", profile]
    measure([spy, "record", *options, "--", *command], input, scratch / "out")
    stacks = (line.rsplit(" ", 1) for line in profile.read_text().splitlines())
    return sum(int(count) for stack, count in stacks if "_find_and_load" not in stack) / SAMPLES_PER_SECOND


def cores(scratch: Path, repeats: int) -> Iterator[str]:
    workload, out, saved = tokens(4_000_000), scratch / "out", scratch / "timings.json"
    input = workload.input_in(scratch)
    command = job_command(scratch, str(input), workload.steps(), out, "parquet")

    timings, measured, digests = {}, {}, set()
    for count in CORES:
        flags = [f"--direct_num_workers={count}", "--tensor_processes=1"]
        measure([PYTHON, "-W", "ignore", "-c", _TIMED, saved, *command[1:], *flags], input, out)
        timings[count] = json.loads(saved.read_text())
    for threads, processes, runs in ((1, 1, repeats), (2, 1, repeats), (2, 2, repeats), (16, 4, 1)):
        flags = [f"--direct_num_workers={threads}", f"--tensor_processes={processes}"]
        measured[threads, processes] = statistics.median(
            measure([*command, *flags], input, out).seconds for _ in range(runs)
        )
        digests.add(json.loads((out / "_manifest.json").read_text())["digest"])
    if len(digests) > 1:
        raise AssertionError("The digest depends on the number of threads or processes")

    most = timings[CORES[-1]]
    work = timings[1]["launcher"] + sum(map(sum, timings[1]["stages"]))
    serial = most["launcher"] + sum(stage[0] for stage in most["stages"] if len(stage) == 1)
    gil_share = gil_seconds([*command, "--direct_num_workers=1"], input, scratch) / work
    imports = statistics.median(timing["imports"] for timing in timings.values())
    yield (
        f"Imports take {imports:.1f} seconds, and the rest of the work {work:.1f} processor seconds. Of that rest, "
        f"{serial / work:.1%} is serial when it is cut for {CORES[-1]} workers, and {gil_share:.0%} holds the GIL. "
        f"Two processes of one thread each took {measured[2, 2]:.1f} seconds.\n"
    )
    yield "| Cores | Measured seconds | Predicted seconds | Predicted speed-up | Imports aside | And in one process |"
    yield "| --: | --: | --: | --: | --: | --: |"
    for count, timing in timings.items():
        shared = predicted_seconds(timing, min(count, THREADS_PER_PROCESS), gil_share)
        alone = predicted_seconds(timing, count, gil_share)
        # Worker processes import the libraries once the launcher has done so.
        seconds = shared + imports * (1 + (count > THREADS_PER_PROCESS))
        actual = f"{measured[count, 1]:.1f}" if (count, 1) in measured else ""
        speed_ups = f"{(imports + work) / seconds:.1f} | {work / shared:.1f} | {work / alone:.1f}"
        yield f"| {count} | {actual} | {seconds:.1f} | {speed_ups} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--scratch", type=Path, default=Path(".cache/bench"))
    arguments = parser.parse_args()
    print(*cores(arguments.scratch.resolve(), arguments.repeats), sep="\n")


if __name__ == "__main__":
    main()
