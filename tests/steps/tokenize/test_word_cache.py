"""Encoding word by word gives the ids that the library gives for whole texts."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import pytest

from beam_tensor.steps.tokenize import encoder as encoder_module
from beam_tensor.steps.tokenize import word_cache
from beam_tensor.steps.tokenize.encoder import Encoder
from beam_tensor.steps.tokenize.word_bounds import PATTERNS, keeps_words_apart
from beam_tensor.steps.tokenize.word_cache import WordCache
from tests.tokenizing import write_tokenizer

PARTS = [
    *(" ", " ", " ", " ", "  ", "\n", "\r\n", "\t", "a", "hi", "Hi", "'s", "'", ".", "/", "1", "2024", "\x00", "\x1f"),
    *("\x7f", "\x85", "\xa0", "\u1680", "\u180e", "\u2003", "\u2028", "\u205f", "\u3000", "\u200b", "\ufeff"),
    *("é", "\u0301", "я", "東", "の", "”", "🙂", "<s>", "</s>", "x" * 70),
]
BYTES = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
GPT2 = {**BYTES, "use_regex": True}


def before_bytes(first, last=BYTES):
    return {"pre_tokenizer": {"type": "Sequence", "pretokenizers": [first, last]}}


def split(pattern, behavior="Isolated", invert=False):
    return before_bytes({"type": "Split", "pattern": {"Regex": pattern}, "behavior": behavior, "invert": invert})


APART = {
    "GPT-2": {"pre_tokenizer": GPT2},
    "prefix": {"pre_tokenizer": {**GPT2, "add_prefix_space": True}},
    "lstrip": {"pre_tokenizer": GPT2, "flags": {"lstrip": True}},
    "runs of spaces": {"pre_tokenizer": GPT2, "added": ["  ", "   "], "normalizer": {"type": "NFC"}},
    "digits": before_bytes({"type": "Digits", "individual_digits": True}, GPT2),
    "inverted": split(PATTERNS["Llama 3"], "Removed", True),
    "BERT": {"kind": "words"},
    **{name: split(pattern) for name, pattern in PATTERNS.items()},
}
JOINED = {
    "no pattern": {},
    "another pattern": split(r"\S+ ?"),
    "rstrip": {"pre_tokenizer": GPT2, "flags": {"rstrip": True}},
    "a token of two words": {"pre_tokenizer": GPT2, "added": ["a hi"]},
    "a normaliser": {"pre_tokenizer": GPT2, "normalizer": {"type": "Prepend", "prepend": "a"}},
}


def definition_of(folder, kind="bytes", added=(), flags=(), **parts):
    """Any two bytes of the texts may merge, so a piece that ends in another place gives other ids."""
    content = json.loads(Path(write_tokenizer(folder, kind, definition=parts), "tokenizer.json").read_bytes())
    vocabulary = content["model"]["vocab"]
    if kind == "bytes":
        letters = [list(vocabulary)[vocabulary["Ā"] + byte] for byte in sorted({*"".join(PARTS).encode()})]
        content["model"]["merges"] = merges = list(product(letters, letters))
        random.Random(0).shuffle(merges)
        for pair in merges:
            vocabulary.setdefault("".join(pair), len(vocabulary))
    plain = {**content["added_tokens"][0], "special": False}
    content["added_tokens"] += [{**plain, "id": id, "content": it} for id, it in enumerate(added, len(vocabulary))]
    content["added_tokens"] = [{**token, **dict(flags)} for token in content["added_tokens"]]
    return json.dumps(content).encode()


def texts_of(seed, rows=300):
    rng = random.Random(seed)
    return ["".join(rng.choices(PARTS, k=rng.randrange(16))) for _ in range(rows)]


@pytest.fixture
def by_word(monkeypatch):
    """Random texts have so many new words that the cache would pass them on whole."""
    monkeypatch.setattr(word_cache, "_MOST_NEW_SHARE", 1)


def listed(tokens):
    return [part.tolist() for part in tokens]


@pytest.mark.parametrize("name", APART)
def test_words_give_the_ids_of_the_whole_text(tmp_path, by_word, name):
    definition = definition_of(tmp_path, **APART[name])
    assert keeps_words_apart(definition)
    encoder = Encoder(definition)
    cache = WordCache(encoder.encode_whole)
    for texts in (texts_of(0), texts_of(1), texts_of(0), [""], []):
        assert listed(cache.encode(texts)) == listed(encoder.encode_whole(texts))


@pytest.mark.parametrize("name", JOINED)
def test_a_tokenizer_that_joins_words_is_given_whole_texts(tmp_path, monkeypatch, by_word, name):
    monkeypatch.setattr(encoder_module, "_LEAST_CACHED_CHARACTERS", 0)
    definition = definition_of(tmp_path, **JOINED[name])
    assert not keeps_words_apart(definition)
    encoder, texts = Encoder(definition), [*texts_of(0), "a hi"]
    whole = listed(encoder.encode_whole(texts))
    assert listed(encoder.encode(texts)) == whole != listed(WordCache(encoder.encode_whole).encode(texts))


def test_the_library_sees_a_word_once_and_a_text_of_new_words_whole(tmp_path):
    encoder, seen = Encoder(definition_of(tmp_path, **APART["GPT-2"])), []
    cache = WordCache(lambda words: seen.extend(words) or encoder.encode_whole(words))
    cache.encode(["a hi hi hi hi  a", "a hi."])
    cache.encode(["a hi. 1"])
    assert sorted(seen) == ["", "  a", " 1", " hi", " hi.", "a"]
    assert listed(cache.encode(["a b c d"])) == listed(encoder.encode_whole(["a b c d"]))
    assert seen[-1] == "a b c d"


def test_threads_share_a_cache_that_is_emptied_when_full(tmp_path, monkeypatch, by_word):
    monkeypatch.setattr(word_cache, "_MAX_BYTES", 4000)
    encoder = Encoder(definition_of(tmp_path, **APART["GPT-2"]))
    cache, runs = WordCache(encoder.encode_whole), [texts_of(seed % 20, 30) for seed in range(100)]
    with ThreadPoolExecutor(4) as pool:
        assert list(map(listed, pool.map(cache.encode, runs))) == [listed(encoder.encode_whole(run)) for run in runs]
    assert sum(len(word.encode()) for word in cache._known.words.texts.to_pylist()) <= 4000
