"""Near duplicates with rensa, driven by hand: shingles in Python, and an index in memory with 14 bands of 8 hashes."""

import string
import sys
from pathlib import Path

import pyarrow.parquet as pq
from rensa import RMinHash, RMinHashLSH

from benchmarks.peers.arguments import PARQUET_OPTIONS, SEED

HASHES, BANDS, NGRAM = 112, 14, 5
WITHOUT_PUNCTUATION = str.maketrans("", "", string.punctuation)

input, out = map(Path, sys.argv[1:])
out.mkdir(parents=True)
index, indexed = RMinHashLSH(0.8, HASHES, BANDS), 0
for file in sorted(input.glob("*.parquet")):
    table, kept = pq.read_table(file), []
    for text in table["text"].to_pylist():
        words, signature = text.lower().translate(WITHOUT_PUNCTUATION).split(), RMinHash(HASHES, SEED)
        signature.update([" ".join(words[at : at + NGRAM]) for at in range(max(1, len(words) - NGRAM + 1))])
        kept.append(not index.query(signature))
        index.insert(indexed, signature)
        indexed += 1
    pq.write_table(table.filter(kept), out / file.name, **PARQUET_OPTIONS)
