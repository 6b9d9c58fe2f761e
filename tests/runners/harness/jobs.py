"""The main job on a small corpus, and what its output must be."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from harness.processes import CHECKOUT

ROWS = 20_000
FILES = 6
# Small chunks make dozens of senders and receivers out of a few megabytes.
CHUNK_BYTES = 200_000

JOB = """
input: {input}
steps:
  - shuffle: {{seed: 7}}
  - pad: {{columns: input_ids, length: 64, overflow: {overflow}, mask_column: attention_mask}}
  - batch: {{size: 32}}
output: {output}
"""


def preset(name):
    return f"@{CHECKOUT / 'configs' / 'runners' / name}.args"


def write_corpus(folder):
    random = np.random.default_rng(0)
    for number, ids in enumerate(np.array_split(np.arange(ROWS), FILES)):
        offsets = np.concatenate([[0], np.cumsum(random.integers(0, 100, len(ids)))])
        tokens = pa.ListArray.from_arrays(offsets, random.integers(1, 50_000, offsets[-1], dtype="int32"))
        pq.write_table(pa.table({"id": ids, "input_ids": tokens}), folder / f"{number}.parquet", row_group_size=500)
    return folder


class MainJob:
    """Shuffle, pad and batch, from `source` to `output` (by default the folder's `out`)."""

    def __init__(self, folder, source, output=None, overflow="truncate"):
        self.output = output or folder / "out"
        self.file = folder / "job.yaml"
        self.file.write_text(JOB.format(input=source, output=self.output, overflow=overflow))

    def start(self, install, *options, **variables):
        return install.start(
            "beam-tensor", "run", self.file, f"--tensor_chunk_bytes={CHUNK_BYTES}", *options, **variables
        )


def manifest(folder):
    return json.loads((folder / "_manifest.json").read_text())


def assert_same_output(actual, expected):
    """The same digest, and behind it the same files with the same bytes and nothing left over."""
    assert manifest(actual)["digest"] == manifest(expected)["digest"]
    assert manifest(actual)["report"] == manifest(expected)["report"]
    assert sorted(file.name for file in actual.iterdir()) == sorted(file.name for file in expected.iterdir())
    for shard in expected.glob("part-*"):
        assert (actual / shard.name).read_bytes() == shard.read_bytes(), shard.name
