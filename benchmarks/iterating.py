"""What trying a change costs: a preview against the smallest Beam job, and a rerun with `--cache` against a full run.

    python -m benchmarks.iterating [--scale X] [--repeats N] [--scratch FOLDER]

Times are those of the whole command. The rerun changes the last step of the text job, and must give the digest of a
plain run. It downloads one tokenizer.
"""

import argparse
import shutil
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path

import beam_tensor as bt
from benchmarks.measure import Cost, measure, ratio
from benchmarks.text import CASES, LENGTH, _tokenizer
from benchmarks.workloads import SEED, Workload, job_command, tokens


def line(name: str, ours: Sequence[Cost], theirs: Sequence[Cost]) -> str:
    mine, other = [cost.seconds for cost in ours], [cost.seconds for cost in theirs]
    times = f"{statistics.median(mine):.2f} | {statistics.median(other):.2f} | {ratio(mine, other)}"
    return f"| {name} | {times} | {max(cost.gigabytes for cost in ours):.2f} |"


def previews(scratch: Path, scale: float, repeats: int) -> Iterator[str]:
    out, small, large = scratch / "out", tokens(1000), tokens(int(1_000_000 * scale))
    log = Workload("log", int(2_000_000 * scale), (), 0)
    for name, workload, steps in [
        (f"the main job, {large.rows:,} rows", large, large.steps()),
        (f"{log.rows:,} events in CSV", log, [{"vocabulary": {"columns": "item"}}, {"group": {"by": "user"}}]),
    ]:
        ours, smallest = [], []
        for _ in range(repeats + 1):  # the first compiles the kernels
            command = job_command(scratch, str(workload.input_in(scratch)), steps, out, "parquet")
            ours.append(measure([*command, "--preview"], None, out))
            command = job_command(scratch, str(small.input_in(scratch)), small.steps(), out, "parquet")
            smallest.append(measure(command, None, out))
        yield line(f"Preview of {name}, against a job of {small.rows:,} rows", ours[1:], smallest[1:])


def reruns(scratch: Path, scale: float, repeats: int) -> Iterator[str]:
    case, out, cache = CASES[0], scratch / "out", scratch / "iterating-cache"
    input = Workload(case.kind, int(case.rows * scale), (case.column,), LENGTH).input_in(scratch)
    steps = [
        {"tokenize": {"column": case.column, "tokenizer": str(_tokenizer(case.model, scratch)), "eos": True}},
        {"shuffle": {"seed": SEED}},
        {"pack": {"columns": "input_ids", "strategy": "concat", "length": LENGTH}},
    ]
    command = job_command(scratch, {"path": str(input), "columns": [case.column]}, steps, out, "arrow")
    changed = [*command, f"--set=steps.2.pack.length={LENGTH // 2}"]
    plain, first, again = [], [], []
    for _ in range(repeats):
        shutil.rmtree(cache, ignore_errors=True)
        first.append(measure([*command, f"--cache={cache}"], input, out))
        again.append(measure([*changed, f"--cache={cache}"], input, out))
        digest = bt.open_dataset(out).manifest["digest"]
        plain.append(measure(changed, input, out))
        if digest != bt.open_dataset(out).manifest["digest"]:
            raise AssertionError("The rerun and the plain run differ.")
    shutil.rmtree(cache)
    yield line("The text job with an empty `--cache`, against a plain run", first, plain)
    yield line("Its rerun with another last step, against a plain run", again, plain)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--scratch", type=Path, default=Path(".cache/bench"))
    arguments = parser.parse_args()
    scratch = arguments.scratch.resolve()
    scratch.mkdir(parents=True, exist_ok=True)
    print("| Case | Seconds | The other's | Ratio | Peak GB |", "| --- | --: | --: | --: | --: |", sep="\n")
    for part in (previews, reruns):
        print(*part(scratch, arguments.scale, arguments.repeats), sep="\n", flush=True)


if __name__ == "__main__":
    main()
