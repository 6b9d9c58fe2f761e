import csv
import json

import numpy as np
import pyarrow.parquet as pq
import pytest

from pipelines import filter_and_join, main, make_data
from tests.support import ROOT, padded, read_manifest, read_rows, shuffled


def test_the_main_job(tmp_path, capsys):
    make_data.write("tokens", tmp_path / "in", 100, files=2)
    main.main([f"{tmp_path}/in", f"{tmp_path}/out", "--runner=FnApiRunner"])

    rows = shuffled(pq.read_table(tmp_path / "in")["input_ids"].to_pylist(), 7)
    assert [row["input_ids"] for row in read_rows(tmp_path / "out")] == [padded(row, 512) for row in rows]
    assert capsys.readouterr().out == f"100 rows in 4 batches, digest {read_manifest(tmp_path / 'out')['digest']}\n"


def test_filter_and_join(tmp_path):
    weights_path = ROOT / "pipelines" / "label_weights.csv"
    make_data.write("tokens", tmp_path / "in", 400, files=2)
    filter_and_join.main([f"{tmp_path}/in/*.parquet", str(weights_path), f"{tmp_path}/out", "--runner=FnApiRunner"])

    weights = {int(row["label"]): float(row["weight"]) for row in csv.DictReader(weights_path.read_text().split())}
    rows = [
        r for r in pq.read_table(tmp_path / "in").to_pylist() if len(r["input_ids"]) >= 32 and r["label"] in weights
    ]
    fitting = [(r["id"], padded(r["input_ids"], 512), weights[r["label"]]) for r in rows if len(r["input_ids"]) <= 512]
    written = [(row["id"], row["input_ids"], row["weight"]) for row in read_rows(tmp_path / "out" / "train")]

    assert written != sorted(written) == fitting
    assert read_manifest(tmp_path / "out" / "too_long")["rows"] == len(rows) - len(fitting) > 0


def test_streaming_inference(capsys):
    from pipelines import streaming_inference  # which loads Beam's inference package

    streaming_inference.main(["--requests=7", "--runner=BundleBasedDirectRunner"])

    scores = {line["id"]: line["score"] for line in map(json.loads, capsys.readouterr().out.splitlines())}
    expected = {r["id"]: np.mean(r["input_ids"][-16:]) / 499.5 - 1 for r in streaming_inference.requests(7)}
    assert scores == pytest.approx(expected)
