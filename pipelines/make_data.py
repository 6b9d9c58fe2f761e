"""Write made-up sequences as Parquet, for the examples and the benchmarks.

tokens    input_ids: log-normal lengths with a mean near 225, and Zipf-like ids from a vocabulary of 50,257
dialogues the same, with labels: the ids, but -100 on the prompt that opens each row
clicks    user, and parallel lists items and dwell with geometric lengths of mean 12
frames    features: 50 to 400 frames of 80 floats

Every row also has an `id` that counts the rows, and a `label` that rises with it, so that a weak shuffle shows.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

Columns = dict[str, pa.Array]


def tokens(random: np.random.Generator, rows: int) -> Columns:
    offsets = _offsets(np.clip(random.lognormal(5.1, 0.8, rows).astype(int), 1, 4096))
    return {"input_ids": pa.ListArray.from_arrays(offsets, _popular_ids(random, offsets[-1], 50_257).astype(np.int32))}


def dialogues(random: np.random.Generator, rows: int) -> Columns:
    ids = tokens(random, rows)["input_ids"]
    offsets = ids.offsets.to_numpy()
    lengths = np.diff(offsets)
    in_prompt = np.arange(offsets[-1]) < np.repeat(offsets[:-1] + lengths // 3, lengths)
    return {"input_ids": ids, "labels": pa.ListArray.from_arrays(offsets, np.where(in_prompt, -100, ids.values))}


def clicks(random: np.random.Generator, rows: int) -> Columns:
    offsets = _offsets(np.minimum(random.geometric(1 / 12, rows), 256))
    return {
        "user": pc.binary_join_element_wise("u", pa.array(random.integers(10**7, size=rows)).cast(pa.string()), ""),
        "items": pa.ListArray.from_arrays(offsets, _popular_ids(random, offsets[-1], 10**7)),
        "dwell": pa.ListArray.from_arrays(offsets, random.standard_exponential(offsets[-1], np.float32)),
    }


def frames(random: np.random.Generator, rows: int) -> Columns:
    offsets = _offsets(random.integers(50, 400, rows, endpoint=True))
    steps = pa.FixedSizeListArray.from_arrays(random.standard_normal(int(offsets[-1]) * 80, np.float32), 80)
    return {"features": pa.ListArray.from_arrays(offsets, steps)}


# Each kind with its rows per row group, which make groups of some tens of megabytes.
KINDS: dict[str, tuple[Callable[[np.random.Generator, int], Columns], int]] = {
    "tokens": (tokens, 25_000),
    "dialogues": (dialogues, 12_500),
    "clicks": (clicks, 250_000),
    "frames": (frames, 500),
}


def write(kind: str, folder: Path, rows: int, files: int = 8) -> None:
    make, group_rows = KINDS[kind]
    folder.mkdir(parents=True, exist_ok=True)
    for file in range(files):
        ids = np.arange(rows * file // files, rows * (file + 1) // files)
        columns = make(np.random.default_rng(file), len(ids))
        table = pa.table({"id": ids, **columns, "label": (10 * ids // rows).astype(np.int32)})
        pq.write_table(table, folder / f"{kind}-{file:05d}.parquet", row_group_size=group_rows)


def _offsets(lengths: np.ndarray) -> np.ndarray:
    return np.cumulative_sum(lengths, include_initial=True).astype(np.int32)


def _popular_ids(random: np.random.Generator, count: int, vocabulary: int) -> np.ndarray:
    """Draw ids whose logarithm is uniform, so that id k comes up in proportion to 1/k."""
    return np.asarray(vocabulary ** random.random(count)).astype(np.int64)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, required=True)
    parser.add_argument("--files", type=int, default=8)
    write(**vars(parser.parse_args()))
