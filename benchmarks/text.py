"""Raw text, and chats, to packed rows: whole processes, taken in turn, with every output checked.

    python -m benchmarks.text

It needs `make .venv/installed .venv-models/installed`, and downloads two tokenizers.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from huggingface_hub import snapshot_download

from benchmarks.measure import PYTHON, ROOT, measure, summarise
from benchmarks.workloads import SEED, Workload, job_command

LENGTH = 2048
# transformers holds this environment to tokenizers 0.23.
MODELS_PYTHON = ROOT / ".venv-models" / "bin" / "python"
TOOLS = ["beam_tensor", "beam_tensor, tokenizers 0.23", "datasets", "floor"]


class Case(NamedTuple):
    name: str
    kind: str
    rows: int
    column: str
    model: str


CASES = [
    Case("Text to packed rows", "text", 100_000, "text", "openai-community/gpt2"),
    Case("Chats to packed rows", "chats", 50_000, "messages", "HuggingFaceTB/SmolLM2-135M-Instruct"),
]


def text(scratch: Path, repeats: int, tools: list[str] = TOOLS, share: float = 1) -> Iterator[dict[str, Any]]:
    out = scratch / "out"
    for case in CASES:
        input = Workload(case.kind, int(case.rows * share), (case.column,), LENGTH).input_in(scratch)
        tokenizer, costs, counts = _tokenizer(case.model, scratch), {tool: [] for tool in tools}, {}
        measure(_command(TOOLS[0], case, input, out, tokenizer), None, out)  # compiles the kernels
        for _ in range(repeats):
            for tool in tools:
                costs[tool].append(measure(_command(tool, case, input, out, tokenizer), input, out))
                counts[tool] = _count_tokens(out)
                if not np.array_equal(counts[tool], counts[tools[0]]):
                    raise AssertionError(f"{case.name}: {tool} and {tools[0]} wrote different tokens or labels")
        for tool in tools:
            yield {"case": case.name, "tool": tool, "tokens": int(counts[tool][0].sum()), **summarise(costs[tool])}


def _tokenizer(model: str, scratch: Path) -> Path:
    folder = scratch / model.replace("/", "--")
    if not (folder / "tokenizer.json").exists():
        snapshot_download(model, local_dir=folder, allow_patterns=["config.json", "tokenizer*.json"])
    return folder


def _command(tool: str, case: Case, input: Path, out: Path, tokenizer: Path) -> list[object]:
    if tool in ("datasets", "floor"):
        python, script = (MODELS_PYTHON, "text_with_datasets") if tool == "datasets" else (PYTHON, "text_floor")
        return [python, "-m", f"benchmarks.peers.{script}", case.kind, input, out, tokenizer, LENGTH]
    source = {"column": case.column, "tokenizer": str(tokenizer)}
    if case.kind == "text":
        tokenize = {"tokenize": {**source, "eos": True}}
        pack = {"columns": "input_ids", "strategy": "concat", "segment_column": None, "position_column": None}
    else:
        tokenize = {"tokenize_chat": source}
        # The tokenizer's own pad id also ends each turn, so the counts could not tell the two apart.
        pack = {"columns": ["input_ids", "labels"], "overflow": "split", "value": {"input_ids": 0}}
        # TRL masks the first label of each piece later, in its collator.
        pack["first_value"] = {"labels": None}
    steps = [tokenize, {"shuffle": {"seed": SEED}}, {"pack": {**pack, "length": LENGTH}}]
    program, *arguments = job_command(out.parent, {"path": str(input), "columns": [case.column]}, steps, out, "arrow")
    return [program if tool == TOOLS[0] else MODELS_PYTHON.with_name("beam-tensor"), *arguments]


def _count_tokens(out: Path) -> np.ndarray:
    """Return how often each id is a token, and how often a label. Id 0 is our padding, and is in no input."""
    counts = np.zeros((2, 1 << 16), np.int64)
    for path in out.glob("*.arrow"):
        with pa.memory_map(str(path)) as file:
            table = (pa.ipc.open_file if file.read_at(6, 0) == b"ARROW1" else pa.ipc.open_stream)(file).read_all()
            for count, name in zip(counts, ("input_ids", "labels"), strict=True):
                for part in table[name].chunks if name in table.schema.names else ():
                    ids = part.flatten().to_numpy()
                    count += np.bincount(ids[ids > 0], minlength=len(count))
    if not counts.any():
        raise AssertionError(f"{out} holds no tokens")
    return counts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--scratch", type=Path, default=Path(".cache/bench"))
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=TOOLS)
    parser.add_argument("--share", type=float, default=1, help="of the rows, for a quick look")
    arguments = parser.parse_args()
    arguments.scratch.mkdir(parents=True, exist_ok=True)
    for result in text(arguments.scratch.resolve(), arguments.repeats, arguments.tools, arguments.share):
        print(json.dumps(result), flush=True)
