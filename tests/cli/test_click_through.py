"""The job file of docs/tables.md, against the same work done in Polars."""

from pathlib import Path

import numpy as np
import polars as pl

import beam_tensor as bt
from beam_tensor.cli.main import execute
from pipelines import make_data
from tests.fitting import ids_of, vocabulary_of
from tests.support import ROOT, read_rows

CATEGORIES = ["user", "item", "site", "device", "brand"]


def run(*flags):
    assert execute(["run", str(ROOT / "configs/click_through.yaml"), "--direct_num_workers=1", *flags]) == 0


def test_features_come_from_the_past_and_from_train_alone_and_are_served_alike(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for kind in ("ads", "prices"):
        make_data.write(kind, Path("sample", kind), 2000, files=1)
    ads, prices = (
        pl.read_csv(f"sample/{kind}/*.csv", try_parse_dates=True).drop("id", "label") for kind in ("ads", "prices")
    )
    run("--tensor_chunk_bytes=40000")  # the prices are then too large to broadcast

    joined = (
        ads.with_row_index().sort("time").join_asof(prices.sort("time"), on="time", by="item", check_sortedness=False)
    )
    train, held_out, test = joined[:1600], joined[1600:], joined[1800:].sort("index")
    result = pl.read_parquet("out-click-through/test/part-*")
    for name in CATEGORIES:
        ids = ids_of(vocabulary_of(train[name], min_count=3))
        assert result[name].to_list() == [ids.get(value, 2) for value in test[name]]
    views, seen = (rows["views"].fill_null(0).log1p().to_numpy() for rows in (test, train))
    np.testing.assert_allclose(result["views"], (views - seen.mean()) / seen.std(), atol=1e-5)
    starts = pl.read_parquet("out-click-through/_fitted/price.parquet")["start"]
    assert result["price"].to_list() == [1 if price is None else 2 + (starts <= price).sum() for price in test["price"]]

    served = bt.load_transform("out-click-through")(test.select(ads.columns).drop("clicked").to_arrow())
    assert {name: values.tolist() for name, values in served.items()} == result.drop("time", "clicked").to_dict(
        as_series=False
    )

    def learnt(out):
        fitted = {file.name: file.read_bytes() for file in Path(out, "_fitted").iterdir()}
        return read_rows(f"{out}/train"), fitted

    is_held_out = pl.col("time") >= held_out["time"].min()
    changes = {"user": pl.lit("other"), "item": pl.lit("sku-9"), "views": 10**6, "position": 99}
    changed = ads.with_columns(
        pl.when(is_held_out).then(new).otherwise(name).alias(name) for name, new in changes.items()
    )
    changed.write_csv("sample/ads/ads-00000.csv", datetime_format="%F %T")
    run("--set", "output=changed")
    assert learnt("changed") == learnt("out-click-through")
    assert read_rows("changed/test") != read_rows("out-click-through/test")
