"""One interface to `tokenizers` 1.0 and to its earlier versions, which `transformers` still requires."""

import json
import re
from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import tokenizers
from numpy.typing import NDArray

from beam_tensor.arrow.ragged import Indices, offsets_of
from beam_tensor.steps.tokenize.word_bounds import keeps_words_apart

if TYPE_CHECKING:
    from beam_tensor.steps.tokenize.word_cache import WordCache

VERSION = tokenizers.__version__
IS_FAST = hasattr(tokenizers, "CompiledTokenizer")
# Less text than this, such as a request that is served, is not worth loading the cache's kernels.
_LEAST_CACHED_CHARACTERS = 64 << 10

# A byte-level vocabulary writes these bytes as themselves, and the others as the characters from U+0100 on.
_VISIBLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_HIDDEN_BYTES = dict(enumerate(sorted({*range(0x100)} - {*_VISIBLE}), 0x100))
_UNKNOWN = re.compile(rb'"unk_(?:id|token)":\s*(\d+|"(?:[^"\\]|\\.)*")')
_BYTE_TOKEN = re.compile("<0x([0-9A-F]{2})>")


class Tokens(NamedTuple):
    """The ids of several texts end to end, and how many belong to each."""

    ids: NDArray[np.int32]
    lengths: Indices


class PairFrame(NamedTuple):
    """A pair is five runs of tokens: `before`, the first text, `between`, the second text and `after`."""

    before: list[int]
    between: list[int]
    after: list[int]
    # The type id of each token around the texts, and one for each text.
    types: list[list[int]]


class Encoder:
    """A loaded tokenizer, which threads may share. It neither truncates nor pads."""

    def __init__(self, definition: bytes) -> None:
        backend: Any = tokenizers.Tokenizer.from_str(definition.decode())
        self._continuation = getattr(backend.model, "continuing_subword_prefix", None) or ""
        if IS_FAST:
            backend.truncation = backend.padding = None
            backend = backend.compile()
        else:
            backend.no_truncation()
            backend.no_padding()
        self._backend, self._definition = backend, definition
        added = backend.added_tokens if IS_FAST else backend.get_added_tokens_decoder()
        self.added_tokens: dict[int, str] = {id: token.content for id, token in added.items()}
        self.special_tokens: dict[int, str] = {id: token.content for id, token in added.items() if token.special}
        # The id of text that the vocabulary lacks, which the library does not tell for every kind of model.
        unknown = json.loads(found[1]) if (found := _UNKNOWN.search(definition)) else None
        self.unknown_id: int | None = self.id_of(unknown) if isinstance(unknown, str) else unknown

    def encode(self, texts: Sequence[str]) -> Tokens:
        """Encode texts, without the tokens of the `frame`."""
        if not IS_FAST and sum(map(len, texts)) >= _LEAST_CACHED_CHARACTERS and self._word_cache:
            return Tokens(*self._word_cache.encode(texts))
        return self.encode_whole(texts)

    def encode_whole(self, texts: Sequence[str]) -> Tokens:
        """Give the texts to the library as they are."""
        if IS_FAST:
            encodings = self._backend.encode_batch(texts, add_special_tokens=False)
            rows = (np.from_dlpack(row.ids_dlpack) for row in encodings)
            ids = np.concatenate([np.zeros(0, np.int32), *rows], dtype=np.int32)
        else:
            encodings = self._backend.encode_batch_fast(texts, add_special_tokens=False)
            ids = np.fromiter(chain.from_iterable(row.ids for row in encodings), np.int32)
        return Tokens(ids, np.fromiter(map(len, encodings), np.int64))

    @cached_property
    def _word_cache(self) -> "WordCache | None":
        """Before 1.0, the library spends most of its time on splitting text into words. Version 1.0 needs no help."""
        from beam_tensor.steps.tokenize.word_cache import WordCache  # which imports Numba

        return WordCache(self.encode_whole) if keeps_words_apart(self._definition) else None

    def decode(self, ids: Sequence[int]) -> str:
        return str(self._backend.decode([int(id) for id in ids], skip_special_tokens=False))

    def id_of(self, token: str) -> int | None:
        id: int | None = self._backend.token_to_id(token)
        return id

    def token_of(self, id: int) -> str | None:
        token: str | None = self._backend.id_to_token(id)
        return token

    @cached_property
    def frame(self) -> tuple[list[int], list[int]]:
        """The ids that the tokenizer puts before and after every text, such as BERT's [CLS] and [SEP]."""
        around = list(self._backend.encode("").ids)
        if not around:
            return [], []
        sample, bare = self._sample(around)
        framed = self._backend.encode(sample).ids
        at = next(at for at in range(len(around) + 1) if around[:at] + bare + around[at:] == framed)
        return around[:at], around[at:]

    @cached_property
    def pair_frame(self) -> PairFrame:
        sample, bare = self._sample(self._backend.encode_batch([("", "")])[0].ids)
        (pair,) = self._backend.encode_batch([(sample, sample)])
        ids, types, size = list(pair.ids), list(pair.type_ids), len(bare)
        first = next(at for at in range(len(ids)) if ids[at : at + size] == bare)
        second = next(at for at in range(first + size, len(ids)) if ids[at : at + size] == bare)
        before, between, after = slice(first), slice(first + size, second), slice(second + size, None)
        run_types = [types[before], [types[first]], types[between], [types[second]], types[after]]
        return PairFrame(ids[before], ids[between], ids[after], run_types)

    def _sample(self, unlike: Sequence[int]) -> tuple[str, list[int]]:
        """Return a text and its ids, which are not all among these. A small vocabulary may have no token for "a"."""
        samples = chain(["a"], map(self.token_of, range(self._backend.get_vocab_size())))
        sample = next(token for token in samples if token and {*self.encode([token]).ids.tolist()} - {*unlike})
        return sample, self.encode([sample]).ids.tolist()

    @cached_property
    def largest_id(self) -> int:
        return int(max(self._backend.get_vocab().values(), default=0))

    def spelling(self, id: int) -> bytes:
        """Return the text that a token stands for, as far as the vocabulary tells."""
        token = self.token_of(id) or ""
        if id in self.added_tokens:
            return token.encode()
        if self._is_byte_level:
            return token.translate(_HIDDEN_BYTES).encode("latin-1", "replace")
        if byte := _BYTE_TOKEN.fullmatch(token):
            return bytes.fromhex(byte[1])
        return (token.removeprefix(self._continuation) or token).replace("▁", " ").encode()

    @cached_property
    def spellings(self) -> tuple[NDArray[np.uint8], Indices]:
        """The spellings of all ids end to end, and their offsets."""
        spellings = [self.spelling(id) for id in range(self.largest_id + 1)]
        return np.frombuffer(b"".join(spellings), np.uint8), offsets_of(np.fromiter(map(len, spellings), np.int64))

    @cached_property
    def _is_byte_level(self) -> bool:
        return any("Ġ" in (self.token_of(id) or "") for id in self.encode(["a a"]).ids.tolist())
