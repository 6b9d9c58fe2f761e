"""Write made-up sequences as Parquet, CSV or JSON Lines, for the examples and the benchmarks.

tokens    input_ids: log-normal lengths with a mean near 225, and Zipf-like ids from a vocabulary of 50,257
dialogues the same, with labels: the ids, but -100 on the prompt that opens each row
text      text: about 1.3 kB of made-up words
books     content: the same, and each tenth row is a copy of the one before
crawl     JSON Lines of text: pages, among them faulty ones, copies, near copies and some that quote the exam
forum     the same, with shorter pages
exam      JSON Lines of question: the test set that those pages quote
chats     messages: one to four questions, each with an answer
pairs     prompt: a question; chosen and rejected: chats of that question, with two different answers
clicks    user, and parallel lists items and dwell with geometric lengths of mean 12
frames    features: 50 to 400 frames of 80 floats
events    one row an event, in no order: user (skewed, about 25 events each), item (Zipf-like text), time and kind
log       the same as CSV, with some events of the kind "bot", and users who favour some items
ads       CSV, one row an impression: time, user, item, site, device, position, views (with gaps) and clicked
prices    CSV, one row each time that an item of those got a price: item, time, price and brand
items     one row for each item of the events, if there are a million: item, price and brand
table     13 skewed counts I1 to I13, and 26 columns C1 to C26 of hexadecimal text with up to a million values

Every row also has an `id` that counts the rows, and a `label` that rises with it, so that a weak shuffle shows.
"""

import argparse
import json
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
_ADVERTISED = 300  # items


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


def crawl(random: np.random.Generator, rows: int, longest: int = 400) -> Columns:
    pages: list[str] = []
    questions = exam(np.random.default_rng(0), 1)["question"].to_pylist()  # the first of the exam's first file
    for text in _texts(random, random.integers(longest // 4, longest, rows)).to_pylist():
        page, earlier = f"The {text} of that.", pages[random.integers(len(pages))] if pages else text
        faulty = [earlier, f"{earlier} Share this", page[:99], f"{page[:40]}\n" * 30, page.replace(" t", " #t")]
        fault = random.integers(20)
        pages.append([*faulty, f"{page} {questions[0].upper()}"][fault] if fault <= len(faulty) else page)
    return {"text": pa.array(pages, pa.string())}


def exam(random: np.random.Generator, rows: int) -> Columns:
    return {"question": _texts(random, np.full(rows, 20))}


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
    kinds = pc.if_else(random.random(rows) < 0.02, "bot", columns["kind"])
    # Each user favours one of 47 shelves of 10 items, so that a history tells something of what comes next.
    favourites = 1000 + columns["user"].to_numpy() % 47 * 10 + random.integers(10, size=rows)
    items = pc.if_else(random.random(rows) < 0.6, _named("sku-", favourites), columns["item"])
    return {**columns, "item": items, "kind": kinds}


def ads(random: np.random.Generator, rows: int) -> Columns:
    items, positions = _popular_ids(random, rows, _ADVERTISED), random.integers(1, 9, rows)
    return {
        "time": pa.array(1_700_000_000 + random.integers(30 * 86_400, size=rows), pa.timestamp("s")),
        "user": _named("u", random.integers(2000, size=rows)),
        "item": _named("sku-", items),
        "site": _named("site-", _popular_ids(random, rows, 1000)),
        "device": pa.array(["phone", "laptop", "tablet"]).take(random.choice(3, rows, p=[0.6, 0.3, 0.1])),
        "position": pa.array(positions),
        "views": pa.array(random.lognormal(2, 1.5, rows).astype(int), mask=random.random(rows) < 0.1),
        "clicked": pa.array((random.random(rows) < (1 + items % 4) / (4 + 2 * positions)).astype(np.int8)),
    }


def prices(random: np.random.Generator, rows: int) -> Columns:
    items, microseconds = random.integers(_ADVERTISED, size=rows), random.integers(32 * 86_400 * 10**6, size=rows)
    return {
        "item": _named("sku-", items),
        "time": pa.array((1_700_000_000 - 2 * 86_400) * 10**6 + microseconds, pa.timestamp("us")),
        "price": pa.array(((5 + items % 40) * random.uniform(0.8, 1.2, rows)).round(2)),
        "brand": _named("brand-", items % 12),
    }


def items(random: np.random.Generator, rows: int, first: int = 0) -> Columns:
    return {
        "item": _named("sku-", first + np.arange(rows)),
        "price": pa.array(random.lognormal(3, 1, rows).astype(np.float32)),
        "brand": pa.array(_popular_ids(random, rows, 5000).astype(np.int32)),
    }


def table(random: np.random.Generator, rows: int) -> Columns:
    columns = {f"I{n}": pa.array(random.lognormal(n / 4, 1.5, rows).astype(np.int32)) for n in range(1, 14)}
    for n, size in enumerate(np.geomspace(4, 10**6, 26).astype(int), 1):
        words = ((_popular_ids(random, rows, size) - 1) * 2_654_435_761).astype(">u4")
        columns[f"C{n}"] = pa.array(np.frombuffer(words.tobytes().hex().encode(), "S8")).cast(pa.string())
    return columns


# Each kind with its rows per row group, which make groups of some tens of megabytes.
KINDS: dict[str, tuple[Callable[[np.random.Generator, int], Columns], int]] = {
    "tokens": (tokens, 25_000),
    "dialogues": (dialogues, 12_500),
    "text": (text, 10_000),
    "books": (books, 10_000),
    "crawl": (crawl, 0),
    "forum": (partial(crawl, longest=150), 0),
    "exam": (exam, 0),
    "chats": (chats, 10_000),
    "pairs": (pairs, 10_000),
    "clicks": (clicks, 250_000),
    "frames": (frames, 500),
    "events": (events, 1_000_000),
    "log": (log, 0),
    "ads": (ads, 0),
    "prices": (prices, 0),
    "items": (items, 1_000_000),
    "table": (table, 125_000),
}


def write(kind: str, folder: Path, rows: int, files: int = 8) -> None:
    make, group_rows = KINDS[kind]
    if make in (events, log):
        make = partial(make, users=max(1, rows // 25))
    folder.mkdir(parents=True, exist_ok=True)
    for file in range(files):
        ids = np.arange(rows * file // files, rows * (file + 1) // files)
        first = {"first": rows * file // files} if make is items else {}
        columns = partial(make, **first)(np.random.default_rng(file), len(ids))
        table = pa.table({"id": ids, **columns, "label": (10 * ids // rows).astype(np.int32)})
        if kind in ("log", "ads", "prices"):
            pyarrow.csv.write_csv(table, folder / f"{kind}-{file:05d}.csv")
        elif kind in ("crawl", "forum", "exam"):
            lines = (json.dumps(row) + "\n" for row in table.to_pylist())
            (folder / f"{kind}-{file:05d}.jsonl").write_text("".join(lines))
        else:
            pq.write_table(table, folder / f"{kind}-{file:05d}.parquet", row_group_size=group_rows)


def _named(prefix: str, numbers: np.ndarray) -> pa.Array:
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")


def _offsets(lengths: np.ndarray) -> np.ndarray:
    return np.append(0, np.cumsum(lengths)).astype(np.int32)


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
