"""`NearDedup` and the Gopher rules, Parquet to Parquet, beside rensa and datatrove.

    python -m benchmarks.curation [near_dedup] [gopher] [growth] [--scale X] [--repeats N] [--scratch FOLDER]

datatrove gets a small input, and is compared by processor seconds for each MB of text. Ours include starting Python
and Beam, and datatrove's do not include its start.
"""

import argparse
import os
import re
import shutil
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc
import pyarrow.dataset
from ruamel.yaml import YAML

from benchmarks import pages
from benchmarks.measure import ROOT, measure
from benchmarks.workloads import job_command

_CHECKED_ROWS = 200_000
NEAR_DEDUP = [{"near_dedup": {"column": "text"}}]
HEADER = "| Rows | Seconds | Processor seconds | For each MB | Peak GB |\n| --- | --: | --: | --: | --: | --: |"


class Run(NamedTuple):
    input: Path
    seconds: float
    processor_seconds: float
    gigabytes: float
    kept: np.ndarray


@dataclass(frozen=True)
class Bench:
    scratch: Path
    peers: Path
    scale: float
    repeats: int

    def input(self, make: Any, rows: int) -> Path:
        return pages.input_in(self.scratch, make, max(100, round(rows * self.scale)))

    def ours(self, input: Path, steps: list[dict[str, Any]]) -> Run:
        (folder := self.scratch / "curation").mkdir(exist_ok=True)
        return self._run(job_command(folder, str(input), steps, self._out, "parquet"), input)

    def peer(self, input: Path, module: str, *arguments: str) -> Run:
        return self._run([self.peers, "-m", f"benchmarks.peers.{module}", *arguments, input, self._out], input)

    @property
    def _out(self) -> Path:
        return self.scratch / "curation" / "out"

    def _run(self, command: Sequence[object], input: Path) -> Run:
        before = os.times()
        cost = measure(command, input, self._out)
        processor_seconds = sum(os.times()[2:4]) - sum(before[2:4])
        if (own_timing := self._out / "seconds.txt").exists():
            processor_seconds = float(own_timing.read_text())
        kept = column(self._out, "id").astype(np.int64)
        shutil.rmtree(self._out)
        return Run(input, cost.seconds, processor_seconds, cost.gigabytes, kept)


def files_in(folder: Path) -> pyarrow.dataset.Dataset:
    return pyarrow.dataset.dataset(sorted(folder.glob("*.parquet")))


def column(folder: Path, name: str) -> np.ndarray:
    return np.asarray(files_in(folder).to_table([name])[name])


def seconds_per_megabyte(runs: Sequence[Run]) -> float:
    batches = files_in(runs[0].input).to_batches(["text"], batch_readahead=1, fragment_readahead=1)
    megabytes = sum(pc.sum(pc.binary_length(batch["text"])).as_py() for batch in batches) / 1e6
    return float(statistics.median(run.processor_seconds for run in runs) / megabytes)


def line(name: str, runs: Sequence[Run]) -> str:
    seconds, processor = (statistics.median(run[field] for run in runs) for field in (1, 2))  # type: ignore[type-var]
    rows, peak = files_in(runs[0].input).count_rows(), max(run.gigabytes for run in runs)
    return f"| {name} | {rows:,} | {seconds:.1f} | {processor:.1f} | {seconds_per_megabyte(runs):.4f} | {peak:.2f} |"


class Pairs(NamedTuple):
    """The pages that were copied just once, and what became of them."""

    edits: np.ndarray
    similarity: np.ndarray
    is_found: np.ndarray
    others_dropped: int


@cache
def pairs_in(input: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the copies among the first rows that are the only ones of their pages, those pages, and exact Jaccard."""
    original, texts = column(input, "original"), files_in(input).head(_CHECKED_ROWS, ["text"])["text"]
    copies = np.flatnonzero((original != np.arange(len(original))) & (np.bincount(original)[original] == 2))
    copies, similarities = copies[copies < len(texts)], []
    for pair in zip(copies, original[copies], strict=True):
        words = (re.findall(r"\w+", texts[row].as_py()) for row in pair)
        one, other = (set(zip(*(each[at:] for at in range(5)), strict=False)) for each in words)
        similarities.append(len(one & other) / len(one | other))
    return copies, original[copies], np.array(similarities)


def pairs_of(run: Run) -> Pairs:
    """A pair counts as found whichever of the two is dropped, since datatrove may keep the later."""
    copies, originals, similarity = pairs_in(run.input)
    original = column(run.input, "original")
    is_dropped = ~np.isin(np.arange(len(original)), run.kept)
    is_found = is_dropped[copies] | is_dropped[originals]
    others = int(np.count_nonzero(is_dropped & (np.bincount(original)[original] == 1)))
    if not is_found[similarity == 1].all() or others > len(original) / 1000:
        raise AssertionError("A contender missed exact copies, or dropped pages that have none.")
    return Pairs(column(run.input, "edits")[copies], similarity, is_found, others)


def recall(found: Mapping[str, Pairs]) -> Iterator[str]:
    def row(name: str, hits: np.ndarray, groups: Sequence[np.ndarray]) -> str:
        shares = (f"{hits[group].mean():.4f}" if group.any() else "" for group in groups)
        return f"| {name} | {len(hits):,} | {' | '.join(shares)} |"

    yield f"| Pairs found, by words changed | Pairs | {' | '.join(f'{level:.1%}' for level in pages.EDITS)} |"
    yield "| --- |" + " --: |" * (len(pages.EDITS) + 1)
    first = next(iter(found.values()))
    yield row("exact Jaccard at 0.8", first.similarity >= 0.8, [first.edits == level for level in pages.EDITS])
    for name, pairs in found.items():
        yield row(name, pairs.is_found, [pairs.edits == level for level in pages.EDITS])
    ranges = list(pairwise([0, 0.6, 0.7, 0.8, 0.9, 1]))
    titles = " | ".join(f"{low} to {high}" for low, high in ranges)
    yield f"\n| Pairs found, by exact similarity | Pairs | {titles} | Others dropped |"
    yield "| --- |" + " --: |" * (len(ranges) + 2)
    for name, pairs in found.items():
        groups = [(low < pairs.similarity) & (pairs.similarity <= high) for low, high in ranges]
        yield f"{row(name, pairs.is_found, groups)} {pairs.others_dropped} |"


def near_dedup(bench: Bench) -> Iterator[str]:
    large, small = bench.input(pages.web, 400_000), bench.input(pages.web, 2000)
    bench.ours(small, NEAR_DEDUP)  # compiles the kernels
    rounds = [
        (
            bench.ours(large, NEAR_DEDUP),
            bench.peer(large, "near_dedup_rensa"),
            bench.peer(small, "curation_datatrove", "minhash"),
        )
        for _ in range(bench.repeats)
    ]
    ours, rensa, datatrove = runs = list(zip(*rounds, strict=True))
    named = list(zip(["`NearDedup`", "rensa by hand", "datatrove"], runs, strict=True))
    yield f"| Near duplicates {HEADER}"
    yield from (line(*each) for each in named)
    wall = statistics.median(mine.seconds / theirs.seconds for mine, theirs, _ in rounds)
    of_rensa, of_datatrove = (seconds_per_megabyte(ours) / seconds_per_megabyte(peer) for peer in (rensa, datatrove))
    yield f"\nOf rensa's time: {wall:.2f}. Of its processor time: {of_rensa:.2f}. Of datatrove's: {of_datatrove:.4f}.\n"
    yield from recall({name: pairs_of(each[0]) for name, each in named})


def gopher_steps(without: str = "") -> list[dict[str, Any]]:
    measuring, filtering, *_ = YAML(typ="safe").load(ROOT / "configs" / "curate.yaml")["steps"]
    rules = {name: rule for name, rule in filtering["filter"]["where"].items() if name != without}
    return [measuring, {"filter": {"where": rules}}, {"select": {"columns": ["id", "text"]}}]


def agreement(bench: Bench, without: str = "") -> str:
    real, work = bench.input(pages.manuals, 1000), f"gopher-but-{without}" if without else "gopher"
    runs = bench.ours(real, gopher_steps(without)), bench.peer(real, "curation_datatrove", work)
    we_keep, it_keeps = (np.isin(column(real, "id"), run.kept) for run in runs)
    name, agreed = f"all but `{without}`" if without else "all", np.mean(we_keep == it_keeps)
    return f"| {name} | {len(we_keep):,} | {agreed:.1%} | {np.sum(we_keep > it_keeps)} | {np.sum(we_keep < it_keeps)} |"


def gopher(bench: Bench) -> Iterator[str]:
    yield "| Rules, on sections of manuals | Rows | Agreed | Only we keep | Only datatrove keeps |"
    yield "| --- | --: | --: | --: | --: |"
    yield agreement(bench)  # which also compiles the kernels
    yield agreement(bench, without="alphabetic")  # datatrove counts punctuation as words without a letter
    large, small = bench.input(pages.web, 400_000), bench.input(pages.web, 2000)
    rounds = [
        (bench.ours(large, gopher_steps()), bench.peer(small, "curation_datatrove", "gopher"))
        for _ in range(bench.repeats)
    ]
    ours, datatrove = zip(*rounds, strict=True)
    yield f"\n| The Gopher rules {HEADER}"
    yield line("`TextStats` and `Filter`", ours)
    yield line("datatrove", datatrove)
    yield f"\nOf datatrove's processor time: {seconds_per_megabyte(ours) / seconds_per_megabyte(datatrove):.4f}."


def growth(bench: Bench) -> Iterator[str]:
    yield f"| `NearDedup` as the input grows {HEADER}"
    for name, make, rows in [
        ("pages", pages.web, 400_000),
        ("pages", pages.web, 4_000_000),
        ("copies of one page", pages.copies, 1_000_000),
    ]:
        runs = [bench.ours(bench.input(make, rows), NEAR_DEDUP) for _ in range(bench.repeats)]
        if make is pages.copies and runs[0].kept.tolist() != [0]:
            raise AssertionError(f"{len(runs[0].kept):,} copies were kept.")
        yield line(name, runs)


def main() -> None:
    parts = {part.__name__: part for part in (near_dedup, gopher, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--scratch", type=Path, default=Path(".cache/bench"))
    parser.add_argument(
        "--peers", type=Path, default=ROOT / ".venv-curators/bin/python", help="has rensa and datatrove"
    )
    arguments = parser.parse_args()
    bench = Bench(arguments.scratch.resolve(), arguments.peers, arguments.scale, arguments.repeats)
    for name in arguments.parts:
        print(*parts[name](bench), "", sep="\n", flush=True)


if __name__ == "__main__":
    main()
