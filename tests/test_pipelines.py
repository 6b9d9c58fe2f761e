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

    ids = {"sku-5": 3, "sku-1": 4, "sku-7": 5, "sku-8": 6}
    run_job(write_input(tmp_path / "in", {"item": ["sku-5", *ids]}), [bt.Vocabulary("item")], tmp_path / "out")
    streaming_inference.main([str(tmp_path / "out" / "_fitted" / "item.parquet"), "--events=20"])

    sessions, latest = {}, {}
    for event in streaming_inference.events(20):
        start, time = latest.get(event["user"], (0, -60))
        latest[event["user"]] = start, _ = (start if event["time"] < time + 60 else event["time"]), event["time"]
        sessions.setdefault((event["user"], start), []).append(ids.get(event["item"], 2))
    printed = map(json.loads, capsys.readouterr().out.splitlines())
    assert sorted((line["user"], line["start"], line["score"]) for line in printed) == sorted(
        (*session, np.mean(items[-4:])) for session, items in sessions.items()
    )
    assert len(sessions) > 3 < max(map(len, sessions.values())) - 1


def test_the_commands_that_streaming_inference_shows_fit_each_other(tmp_path, monkeypatch, capsys):
    from pipelines import streaming_inference

    monkeypatch.chdir(tmp_path)
    job, vocabulary = (line.split()[-1] for line in streaming_inference.__doc__.strip().splitlines()[-2:])
    make_data.write("log", tmp_path / "sample" / "log", 10_000, files=1)
    bt.run(ROOT / job)
    streaming_inference.main([vocabulary])

    unknown = 2
    assert max(json.loads(line)["score"] for line in capsys.readouterr().out.splitlines()) > unknown
