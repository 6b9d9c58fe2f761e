"""Write made-up sequences as Parquet or CSV, for the examples and the benchmarks.

tokens    input_ids: log-normal lengths with a mean near 225, and Zipf-like ids from a vocabulary of 50,257
dialogues the same, with labels: the ids, but -100 on the prompt that opens each row
text      text: about 1.3 kB of made-up words
books     content: the same, and each tenth row is a copy of the one before
chats     messages: one to four questions, each with an answer
pairs     prompt: a question; chosen and rejected: chats of that question, with two different answers
clicks    user, and parallel lists items and dwell with geometric lengths of mean 12
frames    features: 50 to 400 frames of 80 floats
events    one row an event, in no order: user (skewed, about 25 events each), item (Zipf-like text), time and kind
log       the same as CSV, with some events of the kind "bot"

Every row also has an `id` that counts the rows, and a `label` that rises with it, so that a weak shuffle shows.
"""

import argparse
from collections.abc import Callable
from functools import cache, partial
from itertools import product
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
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


def text(random: np.random.Generator, rows: int) -> Columns:
    return {"text": _texts(random, np.clip(random.lognormal(5.2, 0.8, rows).astype(int), 1, 8192))}


def books(random: np.random.Generator, rows: int) -> Columns:
    originals = _texts(random, random.integers(100, 300, rows))
    return {"content": originals.take(np.arange(rows) - (np.arange(rows) % 10 == 9))}


def chats(random: np.random.Generator, rows: int) -> Columns:
    counts = 2 * random.integers(1, 4, rows, endpoint=True)
    return {"messages": pa.ListArray.from_arrays(_offsets(counts), _turns(random, int(counts.sum())))}


def pairs(random: np.random.Generator, rows: int) -> Columns:
    turns, offsets, questions = _turns(random, 4 * rows), _offsets(np.full(rows, 2)), 4 * np.arange(rows)
    return {"prompt": turns.field("content").take(questions)} | {
        name: pa.ListArray.from_arrays(offsets, turns.take(np.column_stack([questions, questions + answer]).ravel()))
        for name, answer in (("chosen", 1), ("rejected", 3))
    }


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


def events(random: np.random.Generator, rows: int, users: int = 400) -> Columns:
    return {
        "user": pa.array((random.random(rows) ** 2 * users).astype(np.int64) * 2_654_435_761 % 2**40),
        "item": pc.binary_join_element_wise("sku-", pa.array(_popular_ids(random, rows, 10**6)).cast(pa.string()), ""),
        "time": pa.array(1_700_000_000 + random.integers(30 * 86_400, size=rows), pa.timestamp("s")),
        "kind": pa.array(["view", "cart", "buy"]).take(random.choice(3, rows, p=[0.9, 0.07, 0.03])),
    }


def log(random: np.random.Generator, rows: int, users: int = 400) -> Columns:
    columns = events(random, rows, users)
    return {**columns, "kind": pc.if_else(random.random(rows) < 0.02, "bot", columns["kind"])}


# Each kind with its rows per row group, which make groups of some tens of megabytes.
KINDS: dict[str, tuple[Callable[[np.random.Generator, int], Columns], int]] = {
    "tokens": (tokens, 25_000),
    "dialogues": (dialogues, 12_500),
    "text": (text, 10_000),
    "books": (books, 10_000),
    "chats": (chats, 10_000),
    "pairs": (pairs, 10_000),
    "clicks": (clicks, 250_000),
    "frames": (frames, 500),
    "events": (events, 1_000_000),
    "log": (log, 0),
}


def write(kind: str, folder: Path, rows: int, files: int = 8) -> None:
    make, group_rows = KINDS[kind]
    if make in (events, log):
        make = partial(make, users=max(1, rows // 25))
    folder.mkdir(parents=True, exist_ok=True)
    for file in range(files):
        ids = np.arange(rows * file // files, rows * (file + 1) // files)
        columns = make(np.random.default_rng(file), len(ids))
        table = pa.table({"id": ids, **columns, "label": (10 * ids // rows).astype(np.int32)})
        if kind == "log":
            pyarrow.csv.write_csv(table, folder / f"{kind}-{file:05d}.csv")
        else:
            pq.write_table(table, folder / f"{kind}-{file:05d}.parquet", row_group_size=group_rows)


def _offsets(lengths: np.ndarray) -> np.ndarray:
    return np.cumulative_sum(lengths, include_initial=True).astype(np.int32)


def _popular_ids(random: np.random.Generator, count: int, vocabulary: int) -> np.ndarray:
    """Draw ids whose logarithm is uniform, so that id k comes up in proportion to 1/k."""
    return np.asarray(vocabulary ** random.random(count)).astype(np.int64)


def _turns(random: np.random.Generator, count: int) -> pa.Array:
    """Return short questions and longer answers in turn."""
    is_answer = np.arange(count) % 2
    contents = _texts(random, np.clip(random.lognormal(3 + is_answer, 0.7).astype(int), 1, 2048))
    return pa.StructArray.from_arrays([pa.array(["user", "assistant"]).take(is_answer), contents], ["role", "content"])


def _texts(random: np.random.Generator, lengths: np.ndarray) -> pa.Array:
    words = _words().take(_popular_ids(random, lengths.sum(), len(_words())) - 1)
    return pc.binary_join(pa.ListArray.from_arrays(_offsets(lengths), words), " ")


@cache
def _words() -> pa.Array:
    """Return words of one to three syllables, the short ones first."""
    onsets, rimes = "t s m r l n d c p b th st", "a e i o er an in on"
    syllables = np.array(list(map("".join, product(onsets.split(), rimes.split()))))
    ranks, base = np.arange(300_000), len(syllables)
    parts = [np.where((ranks >= base**at) | (at == 0), syllables[ranks // base**at % base], "") for at in range(3)]
    return pc.binary_join_element_wise(*parts, np.select([ranks % 23 == 7, ranks % 29 == 11], [",", "."], ""), "")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, required=True)
    parser.add_argument("--files", type=int, default=8)
    write(**vars(parser.parse_args()))
