"""Rows of token ids as text, with the trained ones marked."""

import sys
from collections.abc import Iterator
from functools import cache
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from beam_tensor.chunks.marks import IGNORED_LABEL
from beam_tensor.cli.display import plural
from beam_tensor.cli.failures import printable
from beam_tensor.cli.values import shorten
from beam_tensor.errors import TensorError
from beam_tensor.steps.tokenize.tokenizer import Tokenizer, load_tokenizer
from beam_tensor.storage.loader.arrays import DecodedRows
from beam_tensor.storage.loader.tokens import Padding, holds_tokens, labels_of, padding_of, tokenizer_of

TRAINED = "⟦", "⟧"


class TokenReader(NamedTuple):
    tokenizer: Tokenizer
    ids: str
    labels: str | None
    padding: Padding

    def lines(self, row: pa.Table, full: bool) -> list[str]:
        """Return a line for each sequence in a table of one row, and a line of counts."""
        ids, labels = _items(row, self.ids), _items(row, self.labels) if self.labels else None
        arrays = DecodedRows(row.select(self.padding.columns)).rows(0, 1)
        segments = self.padding.segments(arrays, np.array([len(ids)]), len(ids))[0]
        real = (segments != 0) & (ids >= 0)
        counts, trained = [plural(int(real.sum()), "token")], np.zeros(len(ids), bool)
        if labels is not None and len(labels) == len(ids):
            trained = labels != IGNORED_LABEL
            counts.append(f"{np.sum(trained & real):,} trained")
        elif labels is not None:
            counts.append(f"unmarked, as {self.labels} has {len(labels):,}")
        if padding := np.sum(~real):
            counts.append(f"{padding:,} padding")
        sequences = (real & (segments == segment) for segment in np.unique(segments[real]))
        return [*("".join(self._marked(ids[at].tolist(), trained[at], full)) for at in sequences), ", ".join(counts)]

    def _marked(self, ids: list[int], trained: NDArray[np.bool_], full: bool) -> Iterator[str]:
        # Runs are cut from the whole text, since one decoded alone may lose a space or part of a character.
        text, starts = self.tokenizer.decode(ids), [0, *np.flatnonzero(np.diff(trained)) + 1]
        edges = accumulate((_shared_start(text, self.tokenizer.decode(ids[:start])) for start in starts), max)
        for start, (begin, end) in zip(starts, pairwise([*edges, len(text)]), strict=True):
            run = text[begin:end] if full else shorten(text[begin:end])
            yield run.join(TRAINED) if trained[start] else run


def token_readers(schema: pa.Schema, chosen: str | None) -> dict[str, TokenReader]:
    """Return a reader for each column that Tokenize made. A `chosen` tokenizer reads those and `input_ids`."""
    readers, load = {}, cache(load_tokenizer)
    for field in filter(holds_tokens, schema):
        noted = tokenizer_of(field)
        if chosen and (noted or field.name == "input_ids"):
            tokenizer = load(chosen)
        elif noted:
            try:
                if (tokenizer := load(noted["name"])).hash != noted["hash"]:
                    raise TensorError(f"The tokenizer {noted['name']} has changed since these tokens were made.")
            except TensorError as error:
                print(printable(f"{error} Showing ids; --tokenizer names another."), file=sys.stderr)
                continue
        else:
            continue
        labels = labels_of(schema, field.name, [other.name for other in filter(holds_tokens, schema)])
        readers[field.name] = TokenReader(tokenizer, field.name, labels, padding_of(schema, field.name))
    if chosen and not readers:
        raise TensorError("--tokenizer needs a column that Tokenize made, or lists of integers named input_ids.")
    return readers


def _shared_start(text: str, other: str) -> int:
    differences = (at for at, (ours, theirs) in enumerate(zip(text, other, strict=False)) if ours != theirs)
    return next(differences, min(len(text), len(other)))


def _items(row: pa.Table, name: str) -> NDArray[np.int64]:
    return np.array([IGNORED_LABEL if item is None else item for item in row[name][0].as_py() or []], np.int64)
