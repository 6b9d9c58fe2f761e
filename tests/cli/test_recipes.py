"""The job files for tokens, click histories and speech frames do what their guides say."""

import re
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from beam_tensor.cli.main import execute
from pipelines import make_data
from tests.support import ROOT, padded, read_manifest, read_rows, read_shards, write_input


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run(job, kind, rows):
        """Run a job file on a sample, and return the sample."""
        path = ROOT / "configs" / f"{job}.yaml"
        make_data.write(kind, Path("sample", kind), rows, files=2)
        assert execute(["run", str(path), "--direct_num_workers=1"]) == 0
        return pq.read_table(Path("sample", kind))

    monkeypatch.chdir(tmp_path)
    return run


def test_fine_tuning(run, capsys):
    source, segments = run("finetune", "dialogues", 200), Counter()
    for row in read_rows("out-finetune"):
        ids, labels, numbers = (np.array(row[name]) for name in ("input_ids", "labels", "segment_ids"))
        assert (ids[numbers == 0] == 0).all()
        assert (labels[numbers == 0] == -100).all()
        segments.update((tuple(ids[numbers == n]), tuple(labels[numbers == n])) for n in range(1, numbers.max() + 1))

    assert segments == Counter((tuple(r["input_ids"]), (-100, *r["labels"][1:])) for r in source.to_pylist())
    fill_rate = read_manifest("out-finetune")["report"]["fill_rate"]
    assert f"fill rate {fill_rate:.1%}" in " ".join(capsys.readouterr().out.split())


def test_fine_tuning_drops_and_counts_a_row_that_is_cut_before_its_labels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    labels = [[-100] * prompt + [5, 6] for prompt in (4095, 4096)]
    write_input("sample/dialogues", {"input_ids": [[1] * len(row) for row in labels], "labels": labels})
    assert execute(["run", str(ROOT / "configs" / "finetune.yaml"), "--direct_num_workers=1"]) == 0

    assert [row["labels"] for row in read_rows("out-finetune")] == [labels[0][:4096]]
    assert read_manifest("out-finetune")["report"]["rows_dropped"] == 1


def test_the_attention_rule_shows_a_position_only_the_past_of_its_own_dialogue():
    (rule,) = re.findall(r"may see `j` only where\s+`(.*?)`", (ROOT / "docs" / "language-models.md").read_text())
    segment_ids = [1, 1, 2, 2, 2, 0]
    seen = [[j for j in range(6) if eval(rule, {"i": i, "j": j, "segment_ids": segment_ids})] for i in range(6)]
    assert seen == [[0], [0, 1], [2], [2, 3], [2, 3, 4], [5]]


def test_click_histories(run):
    source = run("clicks", "clicks", 500)
    train, test = read_rows("out-clicks/train"), read_rows("out-clicks/test")

    assert 25 < len(test) < 75
    assert read_manifest("out-clicks/train")["report"]["rows_truncated"] > 0
    assert sorted((row["user"], row["items"]) for row in train + test) == sorted(
        (row["user"], padded(row["items"], 50, side="left", keep="end")) for row in source.to_pylist()
    )


def test_speech_frames(run):
    source = run("speech", "frames", 40)
    output = pa.concat_tables(read_shards("out-speech")).sort_by("id")

    for before, after in zip(source["features"], output["features"], strict=True):
        assert len(after) == min(width for width in (100, 150, 200, 300, 400) if width >= len(before))
        assert np.array_equal(after.values[: len(before)].flatten(), before.values.flatten())
