"""The main job, an events job and a text job on small inputs, and what their outputs must be."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from harness.processes import CHECKOUT

ROWS = 20_000
FILES = 6
# Small chunks make dozens of senders and receivers out of a few megabytes.
CHUNK_BYTES = 200_000


def preset(name):
    return f"@{name}"


class Job:
    """From `source` to `output` (by default the folder's `out`)."""

    def __init__(self, folder, source, output=None, **settings):
        self.output = output or folder / "out"
        self.file = folder / "job.yaml"
        keys = self.keys(str(source), **settings)
        arguments = keys["output"] if isinstance(keys.get("output"), dict) else {}
        self.file.write_text(json.dumps({**keys, "output": {**arguments, "path": str(self.output)}}))

    def start(self, install, *options, **variables):
        return install.start(
            "beam-tensor", "run", self.file, f"--tensor_chunk_bytes={CHUNK_BYTES}", *options, **variables
        )


class MainJob(Job):
    @staticmethod
    def write_input(folder, install):
        random = np.random.default_rng(0)
        for number, ids in enumerate(np.array_split(np.arange(ROWS), FILES)):
            offsets = np.concatenate([[0], np.cumsum(random.integers(0, 100, len(ids)))])
            tokens = pa.ListArray.from_arrays(offsets, random.integers(1, 50_000, offsets[-1], dtype="int32"))
            table = pa.table({"id": ids, "input_ids": tokens})
            pq.write_table(table, folder / f"{number}.parquet", row_group_size=500)

    def keys(self, source, overflow="truncate"):
        pad = {"columns": "input_ids", "length": 64, "overflow": overflow, "mask_column": "attention_mask"}
        return {"input": source, "steps": [{"shuffle": {"seed": 7}}, {"pad": pad}, {"batch": {"size": 32}}]}


class EventsJob(Job):
    """The manual's recipe: CSV, a k-core, a split by last events, a vocabulary, grouping and three branches."""

    @staticmethod
    def write_input(folder, install):
        make_data(install, "log", folder, 60_000)

    def keys(self, source):
        recipe = yaml.safe_load((CHECKOUT / "configs" / "next_item.yaml").read_text())
        return {**recipe, "input": {**recipe["input"], "path": source}}


class TextJob(Job):
    """Deduplicate, tokenise and pack, with a tokenizer that only the launcher can read."""

    def __init__(self, folder, source, output=None):
        # Shards name their tokenizer, so all tests keep it in one place.
        self.tokenizer = folder.parent / "tokenizer"
        super().__init__(folder, source, output)

    @staticmethod
    def write_input(folder, install):
        make_data(install, "books", folder, 1000)

    def start(self, install, *options, **variables):
        if not self.tokenizer.exists():
            write = "import runpy, sys; runpy.run_path(sys.argv[1])['write_tokenizer'](sys.argv[2])"
            install.start("python", "-c", write, CHECKOUT / "tests" / "tokenizing.py", self.tokenizer).succeed()
        return super().start(install, *options, **variables)

    def keys(self, source):
        steps = [
            {"dedup": {"by": "content"}},
            {"tokenize": {"column": "content", "tokenizer": str(self.tokenizer), "eos": True, "dtype": "uint16"}},
            {"shuffle": {"seed": 7}},
            {"pack": {"columns": "input_ids", "length": 256, "strategy": "concat", "segment_column": None}},
            {"batch": {"size": 8}},
        ]
        return {"input": {"path": source, "columns": ["content"]}, "steps": steps}


class CurateJob(TextJob):
    """The manual's recipe: bad rows, quality rules, duplicates, a test set, and two formats."""

    @staticmethod
    def write_input(folder, install):
        for kind in ("crawl", "forum", "exam"):
            make_data(install, kind, folder / kind, 1000)

    def keys(self, source):
        text = (CHECKOUT / "configs" / "curate.yaml").read_text().replace("sample/", str(source).rstrip("/") + "/")
        recipe = yaml.safe_load(text.replace("openai-community/gpt2", str(self.tokenizer)))
        del recipe["dead_letters"]  # they name the input's path
        return recipe


JOBS = {"main": MainJob, "events": EventsJob, "text": TextJob, "curate": CurateJob}


def make_data(install, kind, folder, rows, files=FILES):
    script = CHECKOUT / "pipelines" / "make_data.py"
    install.start("python", script, kind, folder, f"--rows={rows}", f"--files={files}").succeed()


def manifest(folder):
    return json.loads((folder / "_manifest.json").read_text())


def assert_same_output(actual, expected):
    """The same digests, and behind them the same files with the same bytes and nothing left over."""
    names = _files(expected)
    assert _files(actual) == names
    for name in names:
        if name.name == "_manifest.json":
            for key in ("digest", "report"):
                assert manifest(actual / name.parent)[key] == manifest(expected / name.parent)[key]
        elif name.suffix != ".json":  # the others name the input, or the run
            assert (actual / name).read_bytes() == (expected / name).read_bytes(), name


def _files(folder):
    return sorted(file.relative_to(folder) for file in folder.rglob("*") if file.is_file())
