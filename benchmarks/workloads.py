"""The data sets and the job that every contender runs on them."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.measure import PYTHON
from pipelines import make_data

BATCH = 32
SEED = 7


@dataclass(frozen=True)
class Workload:
    """Shuffle all rows, truncate and pad `columns` to `length`, add their lengths, and write."""

    kind: str
    rows: int
    columns: tuple[str, ...]
    length: int

    @property
    def name(self) -> str:
        return f"{self.kind}-{self.rows}"

    @property
    def length_column(self) -> str:
        return f"{self.columns[0]}_length"

    def input_in(self, scratch: Path) -> Path:
        folder = scratch / self.name
        if not folder.exists():
            make_data.write(self.kind, scratch / "partial" / self.name, self.rows, files=max(8, self.rows // 750_000))
            (scratch / "partial" / self.name).rename(folder)
        return folder

    def steps(self, overflow: str = "truncate") -> list[dict[str, Any]]:
        pad = {"columns": self.columns, "length": self.length, "overflow": overflow}
        return [{"shuffle": {"seed": SEED}}, {"pad": pad}, {"batch": {"size": BATCH}}]


def tokens(rows: int) -> Workload:
    return Workload("tokens", rows, ("input_ids",), 512)


def clicks(rows: int) -> Workload:
    return Workload("clicks", rows, ("items", "dwell"), 32)


def frames(rows: int) -> Workload:
    return Workload("frames", rows, ("features",), 400)


def job_command(scratch: Path, input: Any, steps: list[dict[str, Any]], out: Path, format: str) -> list[object]:
    """Write a job file, and return the command that runs it."""
    job = scratch / "job.yaml"
    job.write_text(json.dumps({"input": input, "steps": steps, "output": {"path": str(out), "format": format}}))
    return [PYTHON.with_name("beam-tensor"), "run", job, f"--tensor_spill_dir={scratch}"]
