import json
import unicodedata

import numpy as np
import pyarrow as pa
import pytest

from beam_tensor.steps.words.hashing import blocks_of, words_of
from tests.curating import chat, plain_words


def words(values, type=None, with_system=True):
    hashes, offsets = words_of(
        values if isinstance(values, pa.Array) else pa.array(values, type), with_system=with_system
    )
    return [row.tolist() for row in np.split(hashes, offsets[1:-1])]


def test_words_are_those_of_a_regular_expression():
    random = np.random.default_rng(0)
    texts = ["".join(random.choice(list("abAB1éÉжЖ  \n\t.,-'_«—"), random.integers(30))) for _ in range(500)]
    found, expected = words(texts), list(map(plain_words, texts))

    assert list(map(len, found)) == list(map(len, expected))
    pairs = {pair for row in zip(found, expected, strict=True) for pair in zip(*row, strict=True)}
    assert len(pairs) == len(dict(pairs)) == len({word for _, word in pairs})


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Janet\u2019s well-known ducks!", "JANET'S WELL KNOWN DUCKS"),
        ("Straße", "STRASSE"),
        ("\ufb01ne \uff21\uff22", "fine ab"),
        ("café が 한국어", unicodedata.normalize("NFD", "café が 한국어")),
        ("hy\u00adphen\u00a0next", "hyphen next"),
        ("我用Python写。", "我 用 python 写"),
        ("ok👍👍", "ok 👍 👍"),
    ],
)
def test_spellings_of_the_same_words(one, other):
    assert words([one]) == words([other])


def test_vowel_signs_and_accents_belong_to_their_words():
    found = words(["किताब", "कताब", "cafe", "café"])
    assert [len(row) for row in found] == [1] * 4
    assert len({row[0] for row in found}) == 4


@pytest.mark.parametrize("type", [pa.string(), pa.large_string(), pa.dictionary(pa.int8(), pa.string())])
def test_slices_and_nulls(type):
    assert words(pa.array(["x", "a b", None, "", "c", "y"], type)[1:5]) == [*words(["a b"]), [], [], *words(["c"])]


@pytest.mark.parametrize(
    "store",
    [
        lambda turns: turns,
        json.dumps,
        lambda turns: list(map(json.dumps, turns)),
        lambda turns: [{"from": turn["role"], "value": turn["content"]} for turn in turns],
        lambda turns: [turn | {"content": [{"type": "text", "text": turn["content"]}]} for turn in turns],
    ],
)
def test_a_chat_is_what_is_said_in_it(store):
    chats = [store(chat("One\ntwo?", "Trois é", system="Be brief")), None, store(chat("four"))]
    assert words(chats) == words(["be brief one two trois é", "", "four"])
    assert words(chats, with_system=False) == words(["one two trois é", "", "four"])


def test_text_that_only_begins_as_a_chat_is_text():
    assert words(['[{"role": broken']) == words(["role broken"])


def test_bytes_that_are_not_utf8_stay_within_their_text():
    texts = pa.array([b"a \xf7", b"b c"]).view(pa.string()).cast(pa.large_string(), safe=False)
    assert words(texts)[1] == words(["b c"])[0]


def test_blocks_cover_a_column_once():
    column = pa.chunked_array([["a" * 700_000, "b", "c" * 3_000_000, "d"], [], ["e"]], pa.string())
    blocks = list(blocks_of(column))
    assert len(blocks) > 2
    assert [row for rows, _ in blocks for row in range(5)[rows]] == list(range(5))
    assert all(block.to_pylist() == column[rows].to_pylist() for rows, block in blocks)
