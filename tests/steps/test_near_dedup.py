import re

import numpy as np
import pyarrow as pa
import pytest

from beam_tensor.errors import TensorError
from beam_tensor.steps.near_dedup.step import NearDedupStep
from tests.curating import chat, curate, edited, page, plain_words, runs_of


def kept(texts, *arguments, **keywords):
    return curate(NearDedupStep, {"text": texts}, "text", *arguments, **keywords)[0]["id"].to_pylist()


def jaccard(one, other):
    return len(one & other) / len(one | other)


@pytest.mark.parametrize(("threshold", "ngram"), [(0.8, 5), (0.5, 3)])
def test_against_the_exact_similarity_of_every_pair(threshold, ngram):
    random, texts = np.random.default_rng(0), []
    for _ in range(400):  # copies of copies, too
        is_copy = texts and random.random() < 0.7
        texts.append(
            edited(random, random.choice(texts), int(40 ** random.random()) - 1) if is_copy else page(random, 120)
        )
    runs = [runs_of(plain_words(text), ngram) for text in texts]
    closest = np.array([max((jaccard(own, other) for other in runs[:at]), default=0) for at, own in enumerate(runs)])

    rows, letters, counts = curate(NearDedupStep, {"text": texts}, "text", threshold, ngram=ngram)

    is_dropped = ~np.isin(np.arange(len(texts)), rows["id"])
    above, below = closest >= threshold + 0.1, (closest > 0) & (closest <= threshold - 0.15)
    assert above.sum() > 30
    assert below.sum() > 20
    assert is_dropped[above].mean() >= 0.99
    assert not is_dropped[below | (closest == 0)].any()
    assert counts.rows_dropped == len(letters) == is_dropped.sum()
    for letter in letters:
        percent, match = map(int, re.findall(r"\d+", letter["reason"]))
        assert match < letter["id"]
        assert letter["matched_text"] == texts[match]
        assert percent / 100 == pytest.approx(jaccard(runs[match], runs[letter["id"]]), abs=0.15)


@pytest.mark.parametrize(("shared", "least", "most"), [(180, 0.99, 1), (160, 0.4, 0.6), (120, 0, 0.001)])
def test_the_share_of_pairs_that_is_dropped_at_a_similarity_of_09_08_and_06(shared, least, most):
    ids, own = np.arange(3000 * 200).reshape(3000, 200), (200 - shared) // 2
    pairs = [*ids[:, own:], *ids[:, :-own]]
    assert least <= (len(pairs) - len(kept(pairs, ngram=1))) / len(ids) <= most


def test_copies_are_found_among_pages_that_are_mostly_one_template():
    random = np.random.default_rng(1)
    template = page(random, 150)
    pages = [f"{template} {page(random, 50)}" for _ in range(500)]
    copies = [f"{text} {page(random, 22)}" for text in pages]  # of similarity 0.9
    assert sum(row >= 500 for row in kept(pages + copies)) <= 5


def test_pages_that_share_only_a_header_and_a_footer_stay():
    random = np.random.default_rng(2)
    header, footer = page(random, 60), page(random, 60)
    assert kept([f"{header} {page(random, 400)} {footer}" for _ in range(2)]) == [0, 1]


def test_a_short_text_matches_only_its_equal():
    assert kept(["", "", "one two three", "one two four", "three two one", "One, two, three!", "one two"]) == [
        0,
        2,
        3,
        4,
        6,
    ]


def test_a_chinese_page_with_one_sentence_changed_is_dropped():
    random = np.random.default_rng(3)
    sentences = ["".join(map(chr, random.integers(0x4E00, 0x5A00, 15))) + "。" for _ in range(81)]
    assert kept(["".join(sentences[:40]), "".join(sentences[40:80]), "".join(sentences[:39] + sentences[80:])]) == [
        0,
        1,
    ]


def test_chats_that_share_only_a_long_system_prompt_stay():
    random = np.random.default_rng(4)
    system, answer = page(random, 2000), page(random, 200)
    chats = [chat("Why?", answer), chat("How?", "So."), chat("Why?", edited(random, answer, 1))]
    assert kept([chat(system=system) + turns for turns in chats]) == [0, 1]


def test_other_columns_keep_their_types_and_a_dead_letter_has_the_match_beside_its_text():
    columns = {
        "text": pa.array(["a b", "A b"], pa.large_string()),
        "items": pa.array([[1], [2, 3]], pa.list_(pa.uint8())),
    }
    rows, (letter,), counts = curate(NearDedupStep, columns, "text")

    assert rows.drop_columns("id") == pa.table(columns)[:1]
    assert counts.items_dropped == 2
    assert list(letter.values()) == ["A b", "a b", [2, 3], 1, "NearDedup: about 100% similar to the row at position 0"]


@pytest.mark.parametrize(
    ("texts", "expected"), [(pa.array([], pa.string()), []), ([None, None], [0]), (["a", None], [0, 1])]
)
def test_no_rows_and_nulls(texts, expected):
    assert kept(texts) == expected


@pytest.mark.parametrize("threshold", [0, 1.1, 80, "0.8", True, float("nan")])
def test_a_threshold_is_a_share(threshold):
    with pytest.raises(TensorError, match="threshold must be above 0 and at most 1"):
        NearDedupStep("text", threshold)


@pytest.mark.parametrize("threshold", [0.01, 1])
def test_the_ends_of_the_range_of_thresholds(threshold):
    assert kept(["a b c d e f", "g h i j k l", "a b c d e f"], threshold) == [0, 1]


def test_a_column_without_words_is_refused():
    with pytest.raises(TensorError, match=r"column 'text' is double. Name a column of text, chats or lists of ids"):
        kept([0.5])
