"""The jobs of benchmarks/tables.py in Polars' streaming engine: `wide OUT TABLE` or `join OUT EVENTS ITEMS`."""

import sys
from pathlib import Path

import polars as pl

COUNTS, TEXTS = [f"I{n}" for n in range(1, 14)], [f"C{n}" for n in range(1, 27)]


def wide(table: pl.LazyFrame) -> pl.LazyFrame:
    table = table.with_columns(pl.col(COUNTS).log1p().cast(pl.Float32))
    moments = table.select(pl.col(COUNTS).cast(pl.Float64))
    plans = [moments.mean(), moments.std(ddof=0)]
    for name in TEXTS:
        counted = table.group_by(name).len().filter(pl.col("len") >= 5)
        plans.append(counted.sort(["len", name], descending=[True, False]))
    means, deviations, *vocabularies = (plan.collect(engine="streaming") for plan in plans)
    for name, vocabulary in zip(TEXTS, vocabularies, strict=True):
        ids = vocabulary.lazy().select(name, found=pl.int_range(3, pl.len() + 3, dtype=pl.Int32))
        table = table.join(ids, on=name, how="left", maintain_order="left")
        table = table.with_columns(pl.col("found").fill_null(2).alias(name)).drop("found")
    return table.with_columns((pl.col(name) - means[name][0]) / deviations[name][0] for name in COUNTS)


def join(events: pl.LazyFrame, items: pl.LazyFrame) -> pl.LazyFrame:
    features = items.select("item", "price", "brand")
    return events.select("user", "item", "time").join(features, on="item", how="left", maintain_order="left")


if __name__ == "__main__":
    job, out, *inputs = sys.argv[1:]
    result = {"wide": wide, "join": join}[job](*(pl.scan_parquet(f"{folder}/*.parquet") for folder in inputs))
    Path(out).mkdir(parents=True)
    result.sink_parquet(f"{out}/part-0.parquet", compression="zstd", compression_level=1)
