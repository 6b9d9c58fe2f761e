"""The command line that every peer takes."""

import argparse
from pathlib import Path

SEED = 7
# The fastest that pyarrow writes these tensors with Zstandard.
PARQUET_OPTIONS = {
    "compression": "zstd",
    "compression_level": 1,
    "write_statistics": False,
    "write_batch_size": 1 << 16,
}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("input", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("format", choices=["parquet", "arrow"])
    parser.add_argument("length", type=int)
    parser.add_argument("columns", nargs="+")
    job = parser.parse_args()
    job.out.mkdir(parents=True)
    job.files = sorted(map(str, job.input.glob("*.parquet")))
    job.target = str(job.out / f"data.{job.format}")
    job.length_column = f"{job.columns[0]}_length"
    job.step = {512: 4096, 32: 16384, 400: 64}[job.length]  # rows in about 8 MB of output, where peers were fastest
    return job
