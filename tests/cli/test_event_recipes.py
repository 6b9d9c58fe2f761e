"""The job files of docs/recommenders.md and docs/speech.md, against the same work done in Polars and NumPy."""

from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest
import yaml

import beam_tensor as bt
from beam_tensor.cli.main import execute
from beam_tensor.job.file import load_job
from beam_tensor.job.planning import plan_job
from beam_tensor.plan.graph import Plan
from beam_tensor.plan.run_here import run_here
from beam_tensor.plan.settings import Settings
from pipelines import make_data, train_next_item
from tests.etl import assert_balanced
from tests.fitting import saved
from tests.support import ROOT, padded, public_data, read_manifest, read_rows

LOG = Path("sample/log")
VALID, TEST = datetime(2023, 12, 8), datetime(2023, 12, 11)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(job, *flags):
    assert execute(["run", str(ROOT / "configs" / f"{job}.yaml"), "--tensor_chunk_bytes=100000", *flags]) == 0


def recipe(job):
    return yaml.safe_load((ROOT / "configs" / f"{job}.yaml").read_text())


def made_up_log():
    make_data.write("log", LOG, 6000, files=3)
    return pl.read_csv(LOG / "*.csv").with_columns(pl.col("time").str.to_datetime())


def otto_log():
    visits = pl.read_parquet(public_data("otto_clicks.parquet")).select(user="id", item="aid", time="ts", kind="type")
    events = visits.explode("item", "time", "kind").sample(fraction=1, shuffle=True, seed=0)
    LOG.mkdir(parents=True)
    for number, part in enumerate(events.iter_slices(200)):
        part.write_csv(LOG / f"{number}.csv")
    return events


def vocabulary_of(events, min_count=1):
    counts = events.group_by(value="item").len("count").filter(pl.col("count") >= min_count)
    return counts.sort("count", "value", descending=[True, False]).with_row_index("id", 3)


def core_of(events, least):
    kept = events.filter(pl.len().over("user") >= least, pl.len().over("item") >= least)
    return events if len(kept) == len(events) else core_of(kept, least)


def histories(events, vocabulary, scored=True):
    """Return each user's ids in time order but the last, and the targets, if there is any."""
    ids = pl.col("item").replace_strict(vocabulary["value"], vocabulary["id"], default=2)
    events = events.with_columns(ids, target=pl.when((ids > 2) & scored).then(ids).otherwise(0))
    users = events.sort("time", maintain_order=True).group_by("user").agg("item", "target").rows()
    return {user: (items[:-1], targets[1:]) for user, items, targets in users if any(targets[1:])}


def windows(users):
    return sorted(
        (user, last_50(items[:stop]), last_50(targets[:stop]))
        for user, (items, targets) in users.items()
        for stop in range(len(items), 0, -50)
    )


def served(out, events):
    return bt.load_transform(out)(events.select("user", "item", "time").to_arrow())["item"].tolist()


def last_ids(events, vocabulary):
    """Return what a model is given for each user, in order of first appearance."""
    ids = pl.col("item").replace_strict(vocabulary["value"], vocabulary["id"], default=2)
    users = events.with_columns(ids).group_by("user", maintain_order=True)
    return list(map(last_50, users.agg(pl.col("item").sort_by("time", maintain_order=True))["item"].to_list()))


def last_50(items):
    return padded(items, 50, side="left", keep="end")


def columns(out, *names):
    assert_balanced(read_manifest(out)["report"])
    return sorted(tuple(row[name] for name in names) for row in read_rows(out))


@pytest.mark.parametrize(("write_log", "least", "count"), [(made_up_log, 5, 100), (otto_log, 1, 20)])
def test_next_item(write_log, least, count):
    events, job = write_log(), recipe("next_item")
    job["steps"][0]["k_core"]["min_counts"] = {"user": least, "item": least}
    job["branches"]["test"][0]["negatives"]["count"] = count
    bt.run(job, ["--tensor_chunk_bytes=100000"])

    later = (pl.len() - pl.col("time").rank("ordinal")).over("user")
    core = core_of(events, least).with_columns(later=pl.when(pl.len().over("user") > 2).then(later).otherwise(2))
    vocabulary = vocabulary_of(core.filter(pl.col("later") >= 2))
    train = histories(core.filter(pl.col("later") >= 2), vocabulary)
    assert max(len(items) for items, _ in train.values()) > 50
    assert saved(Path("out-next-item"), "item").to_pylist() == vocabulary.to_dicts()
    assert columns("out-next-item/train", "user", "item", "target") == windows(train)
    for split, after in {"valid": 1, "test": 0}.items():
        users = histories(core.filter(pl.col("later") >= after), vocabulary, pl.col("later") == after)
        expected = sorted((user, *map(last_50, lists)) for user, lists in users.items())
        assert columns(f"out-next-item/{split}", "user", "item", "target") == expected
        assert expected or write_log is otto_log  # whose few sessions mostly end in new items
        for user, negatives in columns(f"out-next-item/{split}", "user", "negatives"):
            assert len(set(negatives) & set(vocabulary["id"]) - {*users[user][0], *users[user][1]}) == count
    assert served("out-next-item", events) == last_ids(events, vocabulary)


def test_a_split_by_time_and_the_next_day():
    events, time = made_up_log(), pl.col("time")
    run("by_time")
    run("next_day", "--fitted", "out-by-time")

    vocabulary = vocabulary_of(events.filter(time < VALID), 2)
    assert len(vocabulary) < len(vocabulary_of(events, 2))
    train = windows(histories(events.filter(time < VALID), vocabulary))
    assert columns("out-by-time/train", "user", "item", "target") == train
    for split, rows, start in [("valid", events.filter(time < TEST), VALID), ("test", events, TEST)]:
        expected = [row for row in windows(histories(rows, vocabulary, time >= start)) if any(row[2])]
        assert columns(f"out-by-time/{split}", "user", "item", "target") == expected != []
    today = histories(pl.read_csv(LOG / "log-00000.csv"), vocabulary)
    assert columns("out-next-day/train", "user", "item", "target") == windows(today) != []
    for out in ("out-by-time", "out-next-day"):
        assert saved(Path(out), "item").to_pylist() == vocabulary.to_dicts()
        assert served(out, events) == last_ids(events, vocabulary)


def training_data(job, events):
    """Return the rows of `train/` and the fitted tables that a job makes of a log, in memory."""
    events.write_parquet("log.parquet")
    planned = plan_job(load_job(job | {"input": "log.parquet"}), Settings(), "run")
    results = run_here(Plan((planned.outputs[0],), planned.plan.settings))
    tables = [result.tables["item"].to_pylist() for result in results.values() if "item" in result.tables]
    return results[planned.outputs[0]].chunk.table.to_pylist(), tables


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("name", ["next_item", "by_time"])
def test_changing_held_out_events_changes_nothing_that_is_trained_on(name, seed):
    random, job = np.random.default_rng(seed), recipe(name)
    job["steps"] = [step for step in job["steps"] if "k_core" not in step]  # which chooses the set of rows
    users, items, days, others = random.integers([40, 30, 20, 60], size=(200, 4)).T
    events = pl.DataFrame({"user": users, "item": items, "time": np.datetime64("2023-11-25", "D") + days})
    is_last = (pl.len().over("user") > 2) & ((pl.len() - pl.col("time").rank("ordinal")).over("user") < 2)
    held_out = is_last if name == "next_item" else pl.col("time") >= VALID

    def changed(rows):
        return events.with_columns(item=pl.when(rows).then(pl.Series(others)).otherwise("item"))

    later = changed(held_out).with_columns(
        time=pl.when(held_out).then(pl.col("time").dt.offset_by("9d")).otherwise("time")
    )
    assert training_data(job, later) == training_data(job, events) != training_data(job, changed(~held_out))


def test_the_example_model_beats_popularity(capsys):
    made_up_log()
    run("next_item")
    capsys.readouterr()
    train_next_item.main(["out-next-item", "--epochs=5"])

    lines = [line.split() for line in capsys.readouterr().out.splitlines()[1:]]
    figures = {(split, ranker): np.array(numbers, float) for split, ranker, *numbers in lines}
    for split in ("valid", "test"):
        assert (figures[split, "model"] > 2 * figures[split, "popularity"]).all()


def test_normalized_speech():
    make_data.write("frames", Path("sample/frames"), 30, files=2)
    run("speech_normalized", "--tensor_chunk_bytes=1000000")

    source = [np.array(frames) for frames in pq.read_table("sample/frames")["features"].to_pylist()]
    train, test = (columns(f"out-speech-normalized/{split}", "id", "features") for split in ("train", "test"))
    seen = np.concatenate([source[id] for id, _ in train])
    assert len(train) + len(test) == 30 > len(train)
    for id, frames in train + test:
        real, padding = np.split(np.array(frames), [len(source[id])])
        np.testing.assert_allclose(real, (source[id] - seen.mean(axis=0)) / seen.std(axis=0), atol=1e-6)
        assert not padding.any()


@pytest.mark.parametrize(
    ("job", "kind", "lines"),
    [
        ("next_item", "log", ["Vocabulary(item)", "item: int32 [50]", "negatives: int32 [100]", "rows at most 30 "]),
        ("speech_normalized", "frames", ["Normalize(features)", "features: float32 [?, 80]", "rows at most 30 "]),
    ],
)
def test_a_dry_run_knows_the_types_without_fitting(job, kind, lines, capsys):
    make_data.write(kind, Path("sample", kind), 30, files=1)
    run(job, "--dry-run")

    printed = " ".join(capsys.readouterr().out.split())
    assert [line for line in lines if line not in printed] == []
    assert [path.name for path in Path().iterdir()] == ["sample"]
