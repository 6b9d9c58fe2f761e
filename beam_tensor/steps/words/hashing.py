"""The words of a column's rows as hashes. In a list of ids, each id is a word."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_tensor.arguments import require_columns
from beam_tensor.arrow.ragged import Indices, allocate, as_ragged, offsets_of
from beam_tensor.arrow.row_hash import hash_values
from beam_tensor.arrow.schemas import is_sequence
from beam_tensor.arrow.sizes import row_bytes
from beam_tensor.chunks.padding import innermost, require_unpadded
from beam_tensor.errors import TensorError
from beam_tensor.kernels.hashing import Words
from beam_tensor.kernels.words import hash_words
from beam_tensor.steps.words.characters import scan
from beam_tensor.steps.words.texts import holds_text, texts_of

# What is made of a block of rows is several times its size, and should stay in the processor's cache.
_BLOCK_BYTES = 1 << 20


class RowWords(NamedTuple):
    """The words of all rows end to end, and the offsets of the rows among them."""

    hashes: Words
    offsets: Indices


def holds_ids(type: pa.DataType) -> bool:
    return is_sequence(type) and pa.types.is_integer(type.value_type)


def require_words(step: str, schema: pa.Schema, column: str) -> None:
    require_columns(step, [column], schema.names)
    require_unpadded(step, schema, [column])
    type = schema.field(column).type
    if not (holds_text(type) or holds_ids(type) or pa.types.is_null(innermost(type))):
        raise TensorError(f"{step}: column {column!r} is {type}. Name a column of text, chats or lists of ids.")


def blocks_of(column: pa.ChunkedArray) -> Iterator[tuple[slice, pa.Array]]:
    """Yield a column in small blocks, each with its rows."""
    start = 0
    for array in filter(len, column.chunks):
        blocks = np.cumsum(row_bytes(pa.table({"": array}))) // _BLOCK_BYTES
        for begin, end in pairwise([*np.flatnonzero(np.diff(blocks, prepend=-1)).tolist(), len(array)]):
            yield slice(start + begin, start + end), array.slice(begin, end - begin)
        start += len(array)


def words_of(array: pa.Array, *, with_system: bool) -> RowWords:
    """A chat's words are those of its messages in turn, and a null has none."""
    if holds_ids(array.type):
        ids, lengths = as_ragged(array)
        return RowWords(hash_values(ids, seed=0), offsets_of(lengths))
    texts, rows = texts_of(array, with_system=with_system)
    hashes, offsets = words_of_texts(texts)
    return RowWords(hashes, offsets[np.searchsorted(rows, np.arange(len(array) + 1))])


def words_of_texts(texts: pa.LargeStringArray) -> RowWords:
    hashes, offsets = allocate((text_bytes(texts),), np.uint64), np.zeros(len(texts) + 1, np.int64)
    if len(texts):
        scan(hash_words, texts, hashes, offsets[1:])
    return RowWords(hashes[: offsets[-1]], offsets)


def text_bytes(texts: pa.Array) -> int:
    return int(pc.sum(pc.binary_length(texts), min_count=0).as_py())
