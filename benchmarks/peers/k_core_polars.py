"""The core of an event log in Polars, which holds all events in memory."""

import sys
from pathlib import Path

import polars as pl

input, out, least = Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3])
events, before = pl.read_parquet(sorted(input.glob("*.parquet")), columns=["user", "item"]), None
while len(events) != before:
    before = len(events)
    events = events.filter(pl.len().over("user") >= least, pl.len().over("item") >= least)
out.mkdir(parents=True)
events.write_parquet(out / "data.parquet", compression="zstd", compression_level=1, statistics=False)
