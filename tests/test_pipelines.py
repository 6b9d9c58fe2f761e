import csv
import json

import numpy as np
import pyarrow.parquet as pq

import beam_tensor as bt
from pipelines import filter_and_join, main, make_data
from tests.support import ROOT, padded, read_manifest, read_rows, run_job, shuffled, write_input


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


def test_streaming_inference(tmp_path, capsys):
    from pipelines import streaming_inference  # which loads Beam's inference package

    run_job(write_input(tmp_path / "in", {"item": [5, 5, 1, 7, 8]}), [bt.Vocabulary("item")], tmp_path / "out")
    streaming_inference.main([str(tmp_path / "out" / "_fitted" / "item.parquet"), "--events=20"])

    sessions, latest = {}, {}
    for event in streaming_inference.events(20):
        start, time = latest.get(event["user"], (0, -60))
        latest[event["user"]] = start, _ = (start if event["time"] < time + 60 else event["time"]), event["time"]
        sessions.setdefault((event["user"], start), []).append({5: 3, 1: 4, 7: 5, 8: 6}.get(event["item"], 2))
    printed = map(json.loads, capsys.readouterr().out.splitlines())
    assert sorted((line["user"], line["start"], line["score"]) for line in printed) == sorted(
        (*session, np.mean(ids[-4:])) for session, ids in sessions.items()
    )
    assert len(sessions) > 3 < max(map(len, sessions.values())) - 1
